# frozen_string_literal: true

require "offline_test"

# Files that are not captures, or not whole, or made to do harm.
class AnalyzeBadInputTest < OfflineTest
  def three_chunks
    capture do
      sample(0, 1000, %w[main first])
      flush(1000)
      sample(1000, 2000, %w[main second])
      flush(2000)
      sample(2000, 3000, %w[main first])
      finish(3000)
    end
  end

  def assert_both_refuse(message, name)
    assert_fails message, "rt-analyze", "verify", name
    assert_fails message, "rt-convert", name, "--to", "flamegraph"
    assert_equal [name], Dir.children(@dir)
  end

  def test_a_rich_text_file_is_told_so
    File.write(path("letter.rtf"), '{\rtf1\ansi\deff0 {\fonttbl {\f0 Times;}} Dear Sir}')
    assert_both_refuse(/letter.rtf: .*Rich Text/, "letter.rtf")
  end

  def test_an_empty_file
    File.write(path("app.rtf"), "")
    assert_both_refuse(/app.rtf: .*empty/, "app.rtf")
  end

  def test_a_newer_major_version
    FileUtils.cp(File.join(ROOT, "tests/golden/1.0/newer-major.rtf"), path("new.rtf"))
    assert_both_refuse(/new.rtf: .*newer/, "new.rtf")
  end

  def test_a_newer_minor_version_is_read_with_a_warning
    file = File.join(ROOT, "tests/golden/1.0/newer-minor.rtf")
    assert_match(/warning: skipped \d+ events of kinds that this version/,
                 tool!("rt-analyze", "top", file).err)
    assert_operator analyze("info", file)["events"]["unknown"], :>, 0
  end

  def test_pieces_of_one_run_in_separate_files
    capture(epoch: 10, period: 0) do
      enter(0, "main")
      flush(10)
      call(12, 15, "work")
      finish(20)
    end
    bytes = File.binread(path("app.rtf"))
    File.binwrite(path("1.rtf"), bytes[0...chunk_starts(bytes)[1]])
    File.binwrite(path("2.rtf"), bytes[chunk_starts(bytes)[1]..])
    assert_equal({ "main" => 6, "main;work" => 3 }, stacks_in_ms("1.rtf", "2.rtf", "--since", "11ms"))
    assert_equal [1, 20 * MS], analyze("info", "1.rtf", "2.rtf").values_at("runs", "duration_ns")
  end

  def test_verify_passes_a_whole_capture
    assert_equal "OK: 3.00 s in 3 intact chunks\n", tool!("rt-analyze", "verify", three_chunks).out
  end

  def test_a_capture_with_no_end_record
    capture do
      sample(0, 1000, ["work"])
      flush(1000)
    end
    result = tool("rt-analyze", "verify", "app.rtf", "--json")
    assert_equal [1, ["unfinished"]], [result.status, pluck(JSON.parse(result.out)["damage"], "kind")]
    refute analyze("info", "app.rtf")["complete"]
    result = tool!("rt-convert", "app.rtf", "--to", "folded", "-o", "-")
    assert_equal "work 1000000000\n", result.out
    assert_match(/warning: app.rtf: .*no end record.*after 1.000 s/, result.err)
  end

  def test_a_damaged_chunk_costs_only_its_own_events
    damage_chunk(three_chunks, 1)
    result = tool("rt-analyze", "verify", "app.rtf")
    assert_equal 1, result.status
    assert_match(/checksum.*from 1.000 s to 2.000 s/, result.out)
    assert_equal({ "main;first" => 2000 }, stacks_in_ms("app.rtf"))
    FORMATS.each do |format|
      assert_match(/warning: .*from 1.000 s to 2.000 s/, tool!("rt-convert", "app.rtf", "--to", format).err)
    end
  end

  def test_a_damaged_first_chunk_loses_names_but_not_time
    damage_chunk(three_chunks, 0)
    assert_equal 2000 * MS, analyze("top", "app.rtf")["total"]
    assert_includes top("app.rtf").keys, "[lost]"
    FORMATS.each { |format| assert File.size?(convert(format, "app.rtf")) }
  end

  def test_a_cut_capture_yields_its_whole_chunks
    bytes = File.binread(path(three_chunks))
    totals = 1.step(bytes.size - 1, 11).map do |size|
      result = tool("rt-analyze", "top", "-", "--json", stdin_data: bytes[0, size])
      assert_match result.status.zero? ? /warning: .*missing/ : /standard input: /, result.err
      result.status.zero? ? JSON.parse(result.out)["total"] / MS : -result.status
    end
    assert_equal [-2, 1000, 2000], totals.chunk(&:itself).map(&:first)
  end

  def test_losses_and_notices_are_passed_on
    capture do
      sample(0, 10, ["work"])
      lost(3, 2, "the ring was full")
      lost(4, 1200, "the ring was full")
      notice(5, "JIT frames may be missing")
      finish(10)
    end
    assert_equal [{ "the ring was full" => 1202 }, ["JIT frames may be missing"], true],
                 analyze("info", "app.rtf").values_at("lost", "notices", "complete")
    assert_match(/1,202 events were lost.*ring was full\n.*JIT frames may be missing/,
                 tool!("rt-convert", "app.rtf", "--to", "pprof").err)
  end

  def test_sums_that_would_overflow
    huge = Rational(2**60, MS)
    capture do
      20.times do |index|
        thread(100 + index)
        sample(0, huge, ["work"])
        lost(0, 2**60, "too many")
      end
      finish(huge)
    end
    assert_fails(/add up to more than/, "rt-analyze", "top", "app.rtf")
    assert_equal({ "too many" => (2**63) - 1 }, analyze("info", "app.rtf")["lost"])
  end

  def test_the_memory_budget
    capture do
      frames(%w[a b c d e f g h])
      many_stacks(20_000, 1, 30, 8)
      finish(20_000)
    end
    assert_fails(/memory budget of 4.00 MiB\n.*--max-memory/, "rt-analyze", "top", "app.rtf", "--max-memory",
                 "4M")
    assert_equal 20_000 * MS, analyze("top", "app.rtf")["total"]
  end

  # Each recursion starts from a new root, so that a few bytes of file ask for megabytes of memory.
  def test_a_small_bomb_is_refused
    capture(period: 0) do
      200.times do |index|
        open_calls(index, ["root #{index}"])
        nest(index, 100_000, "again")
        open_calls(index, [])
        flush(index + 1)
      end
      finish(200)
    end
    assert_operator File.size(path("app.rtf")), :<, 200_000
    assert_fails(/memory budget of 2\d\d MiB/, "rt-analyze", "tree", "app.rtf")
  end
end
