# frozen_string_literal: true

require "offline_test"

# rt-analyze errors, on captures whose stacks are written by hand.
class AnalyzeErrorsTest < OfflineTest
  # One kernel stack of one frame.
  module Failures
    def failure(from, to, function, error = "ENOENT", user = ["<main>"])
      kernel_stack(from, to, user, frames: 1, error: error)
      kernel_call(to, [kernel(function)], duration: to - from, result: error.empty? ? 0 : -2, error: error)
    end
  end

  def capture(*arguments, **options, &block)
    super(*arguments, **options) { extend(Failures).instance_eval(&block) }
  end

  def errors(*arguments, **environment)
    execute(environment.transform_keys(&:to_s), program("rt-analyze"), "errors", *arguments.map(&:to_s))
  end

  def text(*arguments, zone: "UTC")
    errors(*arguments, TZ: zone).tap { |result| assert_equal 0, result.status, result.err }.out
  end

  # When each stack that is listed ended, in milliseconds.
  def ends(*arguments)
    analyze("errors", *arguments)["stacks"].map { |stack| (stack["begin_ns"] + stack["duration_ns"]) / MS }
  end

  def whole_capture
    capture do
      thread(101, "worker")
      user = [at("<main>", "app.rb", 9), c_method("File.open"), native("open64", "/lib/libc.so.6", 16)]
      opening = kernel("vfs_open", "fs/open.c", 12)
      finding = kernel("btrfs_lookup", inside: "[btrfs]")
      kernel_stack(1000, 1012, user, frames: 3, calls: 3, branches: 1, omitted: 2, error: "ENOMEM")
      kernel_call(1012, [kernel("do_syscall_64")], kind: 0, offset: 0x55)
      kernel_call(1012, [opening, kernel("may_open", "fs/namei.c", 40)], duration: 12, result: -12,
                                                                         error: "ENOMEM", offset: 0x1f)
      kernel_call(1012, [finding], duration: 0.5, kind: 5, error: "NULL")
      kernel_call(1012, [opening], duration: 12, result: -12, error: "ENOMEM", arguments: "flags=2")
      kernel_call(1012, [finding], lead: 10, duration: 0.5, kind: 5, error: "NULL", depth: 1)
      kernel_call(1012, [kernel("schedule")], kind: 0, depth: 2)
      branch(1012, finding, opening)
      lost(1500, 3, "kernel_ring_full")
      finish(2000)
    end
  end

  # Two processes, whose stacks end at 1 to 6 ms by turns. The one at 4 is stored late.
  def busy_capture
    capture("busy.rtf", epoch: 5) do
      first = thread(100)
      failure(0, 1, "vfs_open")
      failure(2, 3, "vfs_read", "EIO", ["<main>", "Log#read"])
      process(200)
      thread(200, "child")
      failure(1, 2, "vfs_open")
      sample(0, 5, [])
      flush(5)
      failure(3, 4, "vfs_read", "")
      failure(5, 6, "vfs_open")
      on(first)
      failure(4, 5, "vfs_open", "EACCES")
      process(100)
      rename(100, "named late")
      finish(10)
    end
  end

  def test_the_text
    assert_equal <<~TEXT, text(whole_capture)
      2023-11-14 22:13:21.000000 -> 22:13:21.012000  pid 100 tid 101 (ruby)  -ENOMEM
        User stack:
          <main>     app.rb:9
          File.open
          open64     /lib/libc.so.6
        Kernel stack:
                              do_syscall_64+0x55
          12.0 ms  [-ENOMEM]  vfs_open+0x1f         fs/open.c:12
                              . may_open            fs/namei.c:40
           500 us  [NULL]     btrfs_lookup [btrfs]
        Calls:
             +0 ns  12.0 ms  [-ENOMEM]  vfs_open                flags=2
          +2.00 ms   500 us  [NULL]       btrfs_lookup [btrfs]
                             [?]            schedule
        Last branches, oldest first:
          btrfs_lookup [btrfs]  -> vfs_open  fs/open.c:12
        (2 calls omitted: the recorder had no room)

      Kernel stacks: 1 during 2.00 s of recording; 1 failed

      COUNT  ERROR   ENTRY FUNCTION
          1  ENOMEM  vfs_open

      COUNT  ERRORS     MEAN      MAX  ENTRY FUNCTION
          1       1  12.0 ms  12.0 ms  vfs_open

      Of all the capture's system calls, probe hits and kernel stacks:
        3 were dropped when the kernel's buffer filled; trace less, or raise rt-record's --ring-size
    TEXT
    assert_match(/\A2023-11-15 07:13:21\.000000 /, text("app.rtf", zone: "JST-9"))
  end

  def test_the_json
    report = analyze("errors", whole_capture)
    assert_equal [true, 1, 1, { "kernel_ring_full" => 3 }],
                 report.values_at("traced", "count", "error_count", "lost")
    stack, = report["stacks"]
    assert_equal [100, 101, "ruby", "ENOMEM", 1000 * MS, 12 * MS, 1_700_000_001_000 * MS, 2, 0],
                 stack.values_at("pid", "tid", "command", "error", "begin_ns", "duration_ns", "begin_unix_ns",
                                 "omitted", "missing")
    assert_equal [["<main>", "app.rb", 9, nil], ["File.open", nil, 0, nil],
                  ["open64", nil, 0, "/lib/libc.so.6"]],
                 pluck(stack["user_stack"], "name", "file", "line", "module")
    assert_equal [["do_syscall_64", 0x55, nil, nil, nil], ["vfs_open", 0x1f, -12, "ENOMEM", 12 * MS],
                  ["btrfs_lookup", 0, "0x0", "NULL", MS / 2]],
                 pluck(stack["frames"], "name", "offset", "result", "error", "duration_ns")
    assert_equal [["may_open", "fs/namei.c", 40]],
                 pluck(stack["frames"][1]["inlined"], "name", "file", "line")
    assert_equal [[0, 1000 * MS, "flags=2"], [1, 1002 * MS, nil], [2, nil, nil]],
                 pluck(stack["calls"], "depth", "begin_ns", "arguments")
    assert_equal %w[btrfs_lookup vfs_open], pluck(stack["branches"][0].values_at("from", "to"), "name")
  end

  def test_each_kind_of_result
    results = [[1, 9], [2, -5], [3, -1], [4, 0], [4, 1], [5, 0], [5, 0xffff888000001000], [6, 255], [99, 1]]
    capture do
      kernel_stack(0, 1, [], frames: results.size)
      results.each { |kind, value| kernel_call(1, [kernel("f")], kind: kind, result: value) }
      finish(1)
    end
    assert_equal ["void", "-5", "18446744073709551615", "false", "true", "NULL", "0xffff888000001000",
                  "raw 0xff", "raw 0x1"], text("app.rtf").scan(/\[(.*)\]/).flatten
    assert_equal [nil, -5, (2**64) - 1, false, true, "0x0", "0xffff888000001000", "0xff", "0x1"],
                 pluck(analyze("errors", "app.rtf")["stacks"][0]["frames"], "result")
  end

  def test_time_order_and_sums
    assert_equal [1, 2, 3, 4, 5, 6], ends(busy_capture)
    report = analyze("errors", "busy.rtf", "-n", 2)
    assert_equal [6, 5, 2], [*report.values_at("count", "error_count"), report["stacks"].size]
    assert_equal [["ENOENT", "vfs_open", 3], ["EIO", "vfs_read", 1], ["EACCES", "vfs_open", 1]],
                 pluck(report["errors"], "error", "function", "count")
    assert_equal [["vfs_open", 4, 4, 4 * MS], ["vfs_read", 2, 1, 2 * MS]],
                 pluck(report["functions"], "name", "count", "error_count", "total_ns")
    assert_includes text("busy.rtf", "-n", 2), "Showing the first 2; -n 0 shows all."
    capture("other.rtf") { failure(0, 2.5, "vfs_open") && finish(3) }
    assert_equal [1, 2, 2, 3], ends("busy.rtf", "other.rtf", "-n", 4)
  end

  def test_selection
    busy_capture
    { %w[-n 2] => [1, 2], %w[--pid 200] => [2, 4, 6], %w[--pid 200 -n 2] => [2, 4],
      ["--thread", "named late"] => [1, 3, 5], %w[--since 3ms --until 4.5ms] => [3, 4],
      %w[--focus Log#] => [3], %w[--focus ^vfs_read$] => [3, 4], %w[--focus vfs_read -n 1] => [3],
      %w[--focus main --ignore vfs_open] => [3, 4],
      %w[--focus vfs_read --ignore Log#] => [4] }.each do |options, times|
      assert_equal times, ends("busy.rtf", *options), options.join(" ")
    end
    assert_equal 3, analyze("errors", "busy.rtf", "--pid", 200)["count"]
    assert_equal [1012], ends(whole_capture, "--focus", "may_open", "--ignore", "schedule")
    assert_match(/no kernel stack matches the selection/, errors("busy.rtf", "--focus", "x").err)
  end

  def test_says_why_there_is_nothing
    capture { syscall(0, 1, "openat", result: -2, error: "ENOENT") && syscall(1, 2, "close") && finish(2) }
    assert_match(/weren't traced.*--kernel GLOB.\nIt has 1 failed system call, which rt-analyze syscalls/,
                 text("app.rtf"))
    capture(options: "--kernel 'vfs_*'") { finish(2) }
    assert_match(/\AKernel stacks: none during 2.00 ms.*\n.*--successes.*\n\z/, text("app.rtf"))
    capture(options: "--kernel-stacks") { finish(2) }
    assert_equal [false, []], analyze("errors", "app.rtf").values_at("traced", "stacks")
  end

  def test_a_stack_takes_no_parts_that_are_not_its_own
    capture(epoch: 1) do
      part = ->(time) { kernel_call(time, [kernel("stray")]) }
      part.call(0)
      kernel_stack(0, 1, ["cut by an epoch"], frames: 2)
      kernel_call(1, [kernel("own")])
      flush(1)
      part.call(1)
      kernel_stack(1, 2, [], frames: 1) && part.call(3)
      kernel_stack(3, 4, [], frames: 1) && probe(4, "between") && part.call(4)
      kernel_stack(4, 5, [], frames: 1, branches: 1) && branch(5, kernel("stray"), kernel("stray"))
      kernel_stack(5, 6, [], frames: (2**32) - 1, calls: (2**32) - 1)
      thread(7) && part.call(6)
      finish(6)
    end
    report = analyze("errors", "app.rtf")
    assert_equal [5, 6, [1, 1, 1, 2, (2**33) - 2]],
                 [*report.values_at("incomplete", "stray_rows"), pluck(report["stacks"], "missing")]
    assert_equal [["[unknown]", 4], ["own", 1]], pluck(report["functions"], "name", "count")
    shown = text("app.rtf")
    refute_includes shown, "stray"
    assert_match(/cut by an epoch.*own\n  \(1 row missing from the capture/m, shown)
    assert_includes shown, "5 incomplete kernel stacks, and 6 rows outside any stack"
  end

  def test_hostile_text_stays_text
    capture do
      HOSTILE_NAMES.each_key do |name|
        kernel_stack(0, 1, [at(name, "\e[1m.rb")], frames: 1, error: "\e[2J", command: "\n\a")
        kernel_call(1, [kernel(name, "\e", 1, inside: "[\e]")], error: "E\r", arguments: "\e]0;x\a")
      end
      finish(1)
    end
    shown = text("app.rtf")
    assert shown.valid_encoding?
    refute_match(/[^\n[:print:]]|\u202E/, shown)
    HOSTILE_NAMES.each_value { |name| assert_includes shown, "[-E\\x0D]  #{name} [\\x1B]" }
    assert_equal HOSTILE_NAMES.size, analyze("errors", "app.rtf")["stacks"].size
  end

  def test_absurd_sizes_are_cut_and_said
    capture do
      kernel_stack(0, 1, ["outermost"] + (["deep"] * 2000), frames: 2, calls: 1500)
      kernel_call(1, [kernel("outer")] + ([kernel("inlined")] * 100))
      kernel_call(1, [], lead: 99)
      1500.times { kernel_call(1, [kernel("n" * 5000)], depth: (2**32) - 1, lead: 99) }
      finish(1)
    end
    shown = text("app.rtf")
    ["[977 outer frames]", "[truncated]", "[unknown]", "(depth 4294967295) #{'n' * 4096}...\n",
     "more rows not shown"].each { |part| assert shown.include?(part), part[0, 30] }
    refute_match(/^ +\+/, shown[0, 100_000])
    assert_equal [1], ends("app.rtf", "--focus", "outermost")
  end

  def test_more_than_fits_in_memory_is_sorted_on_disk
    capture do
      user = Array.new(4) { |level| level.to_s * 4000 }
      3.times do |turn|
        thread(turn + 1)
        700.times { |index| failure(0, (3 * index) + turn, "f", "EIO", user) }
      end
      finish(2100)
    end
    times = text("app.rtf", "--max-memory", "24M").scan(/-> 22:13:(\S+)/).map { |(it)| (it.to_r - 20) * 1000 }
    assert_equal (0...2100).to_a, times
    assert_match(/can't keep the list of stacks in absent.*TMPDIR/, errors("app.rtf", TMPDIR: "absent").err)
    assert_equal 0, errors("app.rtf", "-n", 3, TMPDIR: "absent").status
  end

  def test_a_copy_prints_the_same
    tool!("rt-convert", busy_capture, "--to", "rtf", "-o", "copy.rtf")
    assert_equal text("busy.rtf"), text("copy.rtf")
  end
end
