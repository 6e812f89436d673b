# frozen_string_literal: true

require "hit_captures"
require "offline_test"

# The profiles and the reports of system calls and probe hits.
class AnalyzeHitsTest < OfflineTest
  include HitCaptures

  def counts(*arguments)
    folded(*arguments).transform_keys { |stack| stack.join(";") }
  end

  def test_a_call_is_the_leaf_of_its_stack_and_the_default_profile
    assert_equal({ "<main>;Log#put;IO#write;write" => 1, "<main>;Log#put;IO#write_nonblock;write" => 1,
                   "<main>;IO.read;openat" => 1, "[unknown];brk" => 1, "Worker#run;read" => 2,
                   "main;fflush;write;write" => 1, "main;write;write" => 1 }, counts(syscalls_capture))
    assert_equal ["syscalls", "count", 8],
                 analyze("top", "syscalls.rtf").values_at("profile", "unit", "total")
    assert_equal({ "<main> (app.rb:2);IO.read (app.rb:2);openat" => 1 },
                 counts("syscalls.rtf", "--lines", "--focus", "^openat$"))
    assert_equal({ "[unknown];ruby:gc__mark__begin" => 1 }, counts("syscalls.rtf", "--profile", "probes"))
    assert_equal "probes", analyze("top", probes_capture)["profile"]
  end

  def test_a_call_is_not_the_function_of_its_name
    writes = analyze("top", syscalls_capture, "-n", 0)["functions"].select { |row| row["name"] == "write" }
    assert_equal [["/bin/tool", "native", 0, 1], [LIBC, "native", 0, 1], ["[syscall]", "syscall", 4, 4]],
                 pluck(writes, "file", "category", "self", "total").sort
    assert_equal [1], pluck(analyze("tree", "syscalls.rtf")["nodes"], "levels").uniq
  end

  def test_samples_are_the_default_and_point_to_the_rest
    capture do
      syscall(0, 1, "write")
      probe(1, "a:b")
      kernel_stack(1, 2, [], frames: 0)
      sample(0, 10, ["work"])
      sample(10, 20, ["rest"])
      sample(20, 30, ["work"])
      finish(30)
    end
    result = tool!("rt-analyze", "top", "app.rtf")
    assert_match(/\ACPU time: 30.0 ms/, result.out)
    assert_match(/--profile syscalls.*\n.*--profile probes.*\n.*rt-analyze errors/, result.err)
    assert_empty tool!("rt-analyze", "top", "app.rtf", "--profile", "cpu").err
    assert_equal 3, JSON.parse(File.read(convert("speedscope", "app.rtf")))["profiles"][0]["samples"].size
    capture("unsampled.rtf") { syscall(0, 1, "write") && finish(1) }
    assert_equal "syscalls", analyze("top", "unsampled.rtf")["profile"]
  end

  def test_tells_none_from_not_traced
    capture("none.rtf", options: "--syscalls 'open*' --probe=usdt:a:b") { finish(1) }
    shop_capture
    { "syscalls" => "--syscalls", "probes" => "--probe" }.each do |name, option|
      assert_equal [[true, 0], [false, 0]],
                   (%w[none.rtf app.rtf].map { |file| analyze(name, file).values_at("traced", "count") })
      assert_equal 0, analyze("top", "none.rtf", "--profile", name)["total"]
      assert_includes tool!("rt-analyze", name, "app.rtf").out, "record with rt-record #{option} "
      assert_fails(/record with rt-record #{option}$/, "rt-analyze", "top", "app.rtf", "--profile", name)
    end
  end

  def test_sums_by_call_error_and_caller
    report = analyze("syscalls", syscalls_capture)
    figures = %w[count error_count unfinished total_ns mean_ns longest_ns unfinished_ns]
    assert_equal [8, 3, 1, 41 * MS, 41 * MS / 7, 25 * MS, 30 * MS], report.values_at(*figures)
    assert_equal [["write", 4, 1, 0, 14 * MS, 3.5 * MS, 6 * MS, 0],
                  ["read", 2, 1, 1, 25 * MS, 25 * MS, 25 * MS, 30 * MS],
                  ["openat", 1, 1, 0, MS, MS, MS, 0], ["brk", 1, 0, 0, MS, MS, MS, 0]],
                 pluck(report["calls"], "name", *figures)
    assert_equal [["openat", "ENOENT", 1], ["read", "ERESTARTSYS", 1], ["write", "EAGAIN", 1]],
                 pluck(report["errors"], "call", "error", "count").sort
    assert_equal [["brk", "[unknown]", "", 0, 1], ["openat", "<main>", "app.rb", 2, 1],
                  ["read", "Worker#run", "app.rb", 1, 2], ["write", "Log#put", "log.rb", 4, 2],
                  ["write", "main", "tool.c", 7, 2]],
                 pluck(report["callers"], "call", "name", "file", "line", "count").sort
  end

  def test_the_text_is_as_narrow_as_its_rows
    assert_equal <<~TEXT, tool!("rt-analyze", "syscalls", syscalls_capture, "--until", "15ms").out
      System calls: 2 during 15.0 ms of recording; 1 failed

      COUNT  ERRORS    TOTAL     MEAN      MAX  CALL
          2       1  8.00 ms  4.00 ms  6.00 ms  write

      COUNT  CALL   ERROR
          1  write  EAGAIN

      COUNT  ERRORS    TOTAL     MEAN      MAX  CALL   CALLER
          2       1  8.00 ms  4.00 ms  6.00 ms  write  Log#put (log.rb:4)
    TEXT
    assert_match(/1 unfinished.*UNFINISHED.*2 more; -n 0/m,
                 tool!("rt-analyze", "syscalls", "syscalls.rtf", "-n", 2).out)
  end

  def test_a_caller_is_ruby_if_there_is_any_and_never_a_guess
    capture(period: 0) do
      write = native("write", LIBC, 1)
      syscall(0, 1, "mixed", ["Db#save", c_method("PG#exec"), native("PQexec", "/lib/libpq.so", 2), write])
      syscall(1, 2, "hidden",
              ["Db#save", CaptureScript::Frame.new("[unknown]", "", 0, 2), c_method("IO#write")])
      syscall(2, 3, "library", [native("start_thread", LIBC, 3), write])
      finish(3)
    end
    assert_equal({ "mixed" => "Db#save", "hidden" => "[unknown]", "library" => "write" },
                 pluck(analyze("syscalls", "app.rtf")["callers"], "call", "name").to_h)
  end

  def test_the_report_and_the_profile_select_alike
    syscalls_capture
    { %w[--thread worker] => 2, %w[--pid 200] => 2, %w[--focus Log] => 2, %w[--ignore ^write$] => 4,
      %w[--since 30ms --until 31ms] => 1, %w[--thread none] => 0 }.each do |selection, count|
      assert_equal [count, count], [analyze("syscalls", "syscalls.rtf", *selection)["count"],
                                    analyze("top", "syscalls.rtf", *selection)["total"]], selection
    end
    assert_match(/no system call matches/,
                 tool!("rt-analyze", "syscalls", "syscalls.rtf", "--focus", "zz").err)
  end

  def test_adjacent_ranges_count_a_call_once
    syscalls_capture
    parts = [0, 3, 7, 30, 45, 90, 100].each_cons(2).map do |from, to|
      analyze("syscalls", "syscalls.rtf", "--since", "#{from}ms", "--until", "#{to}ms")
    end
    assert_equal [0, 1, 2, 2, 2, 1], pluck(parts, "count")
    assert_equal 41 * MS, pluck(parts, "total_ns").sum
  end

  def test_says_what_was_lost
    capture(period: 0) do
      syscall(0, 1, "write")
      { "kernel_ring_full" => 1200, "kernel_event_stack" => 1, "ring_full" => 9 }.each do |why, count|
        lost(1, count, why)
      end
      finish(2)
    end
    result = tool!("rt-analyze", "syscalls", "app.rtf")
    assert_match(/1,200 were dropped.*--ring-size\n  1 was counted without a whole stack/, result.out)
    assert_includes result.err, "1 event was recorded without a whole stack"
    assert_equal({ "kernel_ring_full" => 1200, "kernel_event_stack" => 1 },
                 analyze("syscalls", "app.rtf")["lost"])
  end

  def test_probes_by_name_and_arguments
    report = analyze("probes", probes_capture)
    assert_equal [6, 0], report.values_at("count", "folded")
    assert_equal [["ruby:object__create", 5], ["ruby:gc__mark__begin", 1]],
                 pluck(report["probes"], "name", "count")
    assert_equal [['class="Line", file="cart.rb", line=5', 3], ['class="Cart", file="cart.rb", line=4', 1],
                  ["class=\"\e[2J\0\\xFF\"", 1]], pluck(report["arguments"], "arguments", "count")
    assert_includes tool!("rt-analyze", "probes", "probes.rtf").out, 'class="\x1B[2J\x00\xFF"'
    assert_equal 2, analyze("probes", "probes.rtf", "--thread", "worker")["count"]
  end

  def test_folds_rare_arguments_and_still_finds_the_frequent
    capture(period: 0) do
      110_000.times { |index| probe(0, "a:b", index > 105_000 && index.even? ? "common" : "at=#{index}") }
      finish(1)
    end
    report = analyze("probes", "app.rtf", "-n", 0)
    assert_equal [110_000] * 2, [report["count"], pluck(report["arguments"], "count").sum]
    assert_operator report["arguments"].size, :<=, 100_001
    assert_equal [[nil, report["folded"]], ["common", 2499]],
                 pluck(report["arguments"].first(2), "arguments", "count")
    assert_match(/\[other arguments\].*too many different arguments/m,
                 tool!("rt-analyze", "probes", "app.rtf").out)
  end

  def test_hostile_names_stay_text
    capture(period: 0) do
      HOSTILE_NAMES.each_key { |name| syscall(0, 0, name, [name], error: name) && probe(0, name, name) }
      finish(1)
    end
    names = HOSTILE_NAMES.select { |name, _| name.encoding == Encoding::UTF_8 }.values
    assert_empty names - pluck(analyze("syscalls", "app.rtf", "-n", 0)["calls"], "name")
    %w[syscalls probes].each do |command|
      refute_match(/[\0\e\r\u202E]/, tool!("rt-analyze", command, "app.rtf", "-n", 0).out)
    end
    assert_equal HOSTILE_NAMES.size, chrome_tracks("app.rtf")["main (tid 100): events"].size
  end

  def writes(name, count, options: "--syscalls write,read", loss: nil)
    capture(name, period: 0, options: options) do
      count.times { |time| syscall(time, time + 1, "write", ["Log#put"]) }
      lost(count, 1, loss) if loss
      finish(count)
    end
  end

  def test_diff_compares_exact_counts
    writes("base.rtf", 20)
    { writes("same.rtf", 20, options: "--syscalls read --syscalls=write") => 0, writes("more.rtf", 23) => 1,
      writes("nameless.rtf", 20, loss: "kernel_event_stack") => 0,
      writes("unsampled.rtf", 20, loss: "ring_full") => 0,
      writes("lossy.rtf", 20, loss: "kernel_ring_full") => 3,
      writes("other.rtf", 20, options: "--syscalls write") => 3 }.each do |name, status|
      assert_equal status, tool("rt-analyze", "diff", "base.rtf", name).status, name
    end
    report = JSON.parse(tool("rt-analyze", "diff", "base.rtf", "more.rtf", "--json").out)
    assert_equal [["write", 20, 23, %w[Log#put write]]],
                 pluck(report["regressions"], "name", "base", "new", "path")
  end
end
