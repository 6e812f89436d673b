# frozen_string_literal: true

require "offline_test"

# Stacks are parsed, stored and summed in different ways according to their shape. Each way must give the sums
# that are worked out here.
class StackShapesTest < OfflineTest
  # Each begins as the one before does, so that a guess at the next frame can be nearly right.
  NAMES = Array.new(12) { |index| "Cart#total"[0, index + 1].ljust(index + 1, "s") }.freeze

  def setup
    super
    @random = Random.new(1)
  end

  def frames(count)
    Array.new(count) { NAMES.sample(random: @random) }
  end

  def costs_of(values)
    values.each_with_object(Hash.new { |all, name| all[name] = [0, 0] }) do |(stack, value), costs|
      costs[stack.last][0] += value
      stack.uniq.each { |name| costs[name][1] += value }
    end
  end

  # The block may write a stack in a form of its own.
  def assert_sums(stacks)
    values = Hash.new(0)
    lines = stacks.map do |stack|
      values[stack] += (value = @random.rand(1..1000))
      "#{block_given? ? yield(stack) : stack.join(';')} #{value}\n"
    end
    File.write(path("in.folded"), lines.join)
    assert_equal values.sort.map { |stack, value| "#{stack.join(';')} #{value}\n" },
                 File.readlines(convert("folded", "in.folded"))
    tool!("rt-convert", "in.folded", "-o", "in.rtf")
    assert_equal costs_of(values), top("in.rtf")
  end

  def test_stacks_that_share_little
    stacks = Array.new(300) { frames(@random.rand(30..60)) }
    assert_sums stacks + stacks.shuffle(random: @random)
  end

  def test_short_branches_of_a_deep_trunk
    trunk = frames(400)
    assert_sums(Array.new(300) { trunk.first(@random.rand(300..400)) + frames(8) })
  end

  def test_a_value_at_most_nodes
    assert_sums(Array.new(2000) { frames(@random.rand(1..3)) })
  end

  def test_methods_that_differ_in_one_way_stay_apart_in_every_epoch
    capture(epoch: 10) do
      methods = [at("ab", "c"), at("a", "bc"), at("\xE9", "c"), at("\u00E9".encode("ISO-8859-1"), "c"),
                 at("ab", "#{'c' * 600}1"), at("ab", "#{'c' * 600}2"),
                 native("f", "x", 1), native("f", "x", 2),
                 native("f", "x", 2, build_id: "cd"), native("f", "y", 2, file: "x")]
      3.times do |epoch|
        methods.rotate(epoch).each.with_index(epoch * 10) { |method, time| sample(time, time + 1, [method]) }
        flush((epoch + 1) * 10)
      end
      finish(30)
    end
    assert_equal [3 * MS] * 10, pluck(analyze("top", "app.rtf")["functions"], "self")
  end

  def test_blanks_and_empty_frames_between_names
    stacks = Array.new(20) { frames(5) } * 20
    assert_sums(stacks.shuffle(random: @random)) do |stack|
      stack.reduce { |text, name| text + [";", ";", ";", ";;", "; ", " ;"].sample(random: @random) + name }
    end
  end
end
