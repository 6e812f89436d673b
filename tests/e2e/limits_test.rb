# frozen_string_literal: true

require "bombs"
require "offline_test"

# A file past a limit is refused by name. tests/bench/limits.rb measures what that costs. RT_THOROUGH=1
# adds the heavy files, and gives each capture to every command.
class LimitsTest < OfflineTest
  THOROUGH = ENV.key?("RT_THOROUGH")

  def each_bomb(bombs)
    bombs.each do |bomb|
      next if bomb.is_heavy && !THOROUGH

      File.binwrite(path("bomb"), bomb.bytes)
      yield bomb
    end
  end

  def commands(bomb)
    THOROUGH ? Bombs::COMMANDS : Bombs::COMMANDS.sample(4, random: Random.new(bomb.name.sum))
  end

  def assert_refused(bomb, command)
    result = tool(*command)
    assert_equal [2, "", ["bomb"]], [result.status, result.out, Dir.children(@dir)],
                 "#{bomb.name}: #{command}"
    assert_match bomb.message, result.err, "#{bomb.name}: #{command}"
  end

  def test_captures
    each_bomb(Bombs::CAPTURES) { |bomb| commands(bomb).each { |command| assert_refused(bomb, command) } }
  end

  def test_open_calls
    followers = Bombs::FOLLOWERS.select { |command| THOROUGH || (command & %w[top jsonl rtf rt-view]).any? }
    each_bomb(Bombs::CALLS) { |bomb| followers.each { |command| assert_refused(bomb, command) } }
  end

  def test_open_calls_at_the_limit_are_read
    File.binwrite(path("deep"), Bombs.sealed(Bombs.one_frame, Bombs.one_thread, Bombs.calls(131_072)))
    assert_match(/"total": 131072,/, tool!(*%w[rt-analyze top --json --profile call-count deep]).out)
    %w[jsonl rtf].each { |format| tool!("rt-convert", "deep", "--to", format, "-o", "out.#{format}") }
  end

  def test_frames_on_a_timeline
    drawers = THOROUGH ? Bombs::DRAWERS : Bombs::DRAWERS.first(1)
    each_bomb(Bombs::TIMELINES) { |bomb| drawers.each { |command| assert_refused(bomb, command) } }
  end

  # The stacks span blocks of the temporary file. A turn lasts a nanosecond.
  def test_deep_fibers_within_the_limit_keep_their_times
    File.binwrite(path("deep"), Bombs.deep_fibers(2500, 6))
    tool!(*%w[rt-convert deep --to chrome -o deep.json])
    slices = JSON.parse(File.read(path("deep.json")))["traceEvents"].select { |event| event["ph"] == "X" }
    turns = slices.map { |slice| slice["ns"] }.select { |_, length| length == 1 }.group_by(&:first)
    assert_equal 6, (turns.count { |_, frames| frames.size == 2500 })
  end

  def test_a_chunk_that_breaks_a_rule_is_damage
    each_bomb(Bombs::MALFORMED) do |bomb|
      result = tool("rt-analyze", "verify", "bomb")
      assert_equal 1, result.status, bomb.name
      assert_match bomb.message, result.out
      assert_match bomb.message, tool!("rt-convert", "bomb", "--to", "folded", "-o", "-").err
    end
  end

  def test_imports
    each_bomb(Bombs::IMPORTS) { |bomb| assert_refused(bomb, %w[rt-convert bomb -o out.svg]) }
  end
end
