# frozen_string_literal: true

require "hit_captures"
require "offline_test"
require "rewriting"

# System calls, probe hits and kernel stacks on timelines and in rewritten captures.
class ConvertHitsTest < OfflineTest
  include HitCaptures
  include Rewriting

  HITS = { profiles: [], commands: %w[syscalls] }.freeze

  def test_system_calls_have_a_track_with_their_outcomes
    tracks = chrome_tracks(syscalls_capture)
    main, worker = tracks.values_at("main (tid 100): system calls", "worker (tid 101): system calls")
    assert_equal [["write", 1, 3], ["write", 4, 10], ["openat", 20, 21], ["brk", 30, 31]], intervals(main)
    assert_equal({ "caller" => "Log#put (log.rb:4)", "duration_ns" => 6 * MS, "result" => -11,
                   "error" => "EAGAIN" },
                 main[1]["args"])
    assert_equal [["read", 5, 30], ["read [unfinished]", 60, 90]], intervals(worker)
    assert_equal %w[caller duration_ns], worker[1]["args"].keys
  end

  def test_a_pause_of_unknown_kind_is_not_called_minor
    file = capture("pauses.rtf", period: 0) do
      gc(1, 2, reason: "")
      gc(3, 4, cycle: 2)
      finish(5)
    end
    assert_equal [["GC", 1, 2], ["minor GC (newobj)", 3, 4]],
                 intervals(chrome_tracks(file).fetch("main (tid 100): GC pauses"))
  end

  def test_timelines_clip_and_filter
    tracks = chrome_tracks(syscalls_capture, "--since", "8ms", "--until", "25ms", "--ignore", "openat")
    assert_equal [[["write", 8, 10]], [["read", 8, 25]]], (tracks.values.map { |events| intervals(events) })
    assert_equal 25 * MS, tracks.values[1][0]["args"]["duration_ns"]
  end

  def test_calls_from_before_their_thread_or_their_piece_and_calls_that_overlap
    capture(period: 0) do
      event(:thread_start, 5)
      syscall(1, 6, "execve")
      syscall(4, 8, "impossible")
      finish(10)
    end
    assert_equal [["execve", 1, 6], ["impossible", 6, 8]], intervals(chrome_tracks("app.rtf").values[0])
    capture("piece.rtf", period: 0, start: 1000) { syscall(1, 1005, "futex") && finish(1010) }
    assert_equal [["futex", 0, 5]], intervals(chrome_tracks("piece.rtf").values[0])
  end

  def test_probe_hits_are_instants
    hit = chrome_tracks(probes_capture)["main (tid 100): events"][0]
    assert_equal ["I", "probe", "ruby:object__create", 1001], hit.values_at("ph", "cat", "name", "ts")
    assert_equal({ "caller" => "Cart.load (cart.rb:4)",
                   "arguments" => 'class="Cart", file="cart.rb", line=4' },
                 hit["args"])
  end

  def test_a_kernel_stack_is_named_by_its_entry_function
    stacks = chrome_tracks(kernel_capture)["main (tid 100): kernel"]
    assert_equal [["do_sys_open (ENOENT)", 8, 10], ["do_sys_open (ENOENT)", 18, 20], ["do_sys_open", 28, 30]],
                 intervals(stacks)
    assert_equal ["Config.load (config.rb:3)", "ENOENT"], stacks[0]["args"].values_at("caller", "error")
  end

  def test_two_million_calls_are_merged_and_the_slow_one_stays
    capture(period: 0) do
      many_syscalls(0, 2_000_000, Rational(1, 2000), "write")
      syscall(2000, 2050, "fsync", result: -5, error: "EIO")
      finish(2050)
    end
    assert_match(/note: merged 2,000,000 slices/,
                 tool!("rt-convert", "app.rtf", "--to", "chrome", "--max-memory", "64M").err)
    events = JSON.parse(File.read(path("app.trace.json")))["traceEvents"].select do |event|
      event["ph"] == "X"
    end
    assert_operator events.size, :<=, 100_000
    assert_equal [1_050_000, "EIO"], [pluck(events, "dur").sum, events.last["args"]["error"]]
  end

  def test_cuts_report_what_selections_do
    syscalls_capture(options: "--syscalls all")
    [%w[--since 7ms --until 31ms], %w[--since 31ms], %w[--until 30ms], %w[--thread worker], %w[--pid 200]]
      .each do |selection|
      assert_cuts_alike("syscalls.rtf", *selection, profiles: %w[syscalls],
                                                    commands: %w[syscalls])
    end
    assert_cuts_alike(probes_capture, "--since", "3ms", "--until", "6ms", profiles: %w[probes],
                                                                          commands: %w[probes])
  end

  def test_a_cut_keeps_a_kernel_stack_whole_or_not_at_all
    kernel_capture
    { %w[--since 9ms --until 21ms] => 2, %w[--since 21ms] => 1, %w[--since 22ms --until 29ms] => 0, [] => 3 }
      .each do |selection, count|
      events = analyze("info", rewrite("kernel.rtf", *selection))["events"]
      assert_equal [count, 4 * count, count], events.values_at("kernel_stack", "kernel_call", "branch"),
                   selection
    end
    assert_equal [["do_sys_open (ENOENT)", 0, 1], ["do_sys_open (ENOENT)", 9, 11]],
                 intervals(chrome_tracks(rewrite("kernel.rtf", "--since", "9ms", "--until",
                                                 "21ms")).values[0])
  end

  def test_merges_and_repairs
    merged = rewrite(syscalls_capture, probes_capture, kernel_capture)
    assert_equal [8, 7, 3], analyze("info", merged)["events"].values_at("syscall", "probe", "kernel_stack")
    damage_chunk("syscalls.rtf", 0)
    assert_equal 4, analyze("syscalls", assert_cuts_alike("syscalls.rtf", **HITS))["count"]
  end

  def secrets_capture
    options = "--syscalls 'write*' --probe uprobe:/SECRETlib.so:SECRETfunction --kernel :/SECRET/*.c " \
              "--comm=SECRETname --vmlinux /SECRET/vmlinux --errors ENOENT --kernel-allow SECRETglob"
    capture("secrets.rtf", period: 0, options: options) do
      syscall(0, 1, "write", ["Log#put"], result: -2, error: "ENOENT")
      syscall(1, 2, "a /SECRETcall")
      probe(2, "ruby:object__create", 'class="A", file="/SECRETfile.rb"')
      %w[SECRETlib.so:SECRETfunction ruby:SECRETfunction net:pay tracepoint:sched_switch].each do |name|
        probe(3, name)
      end
      finish(4)
    end
  end

  def test_no_planted_secret_survives_redaction
    originals = [secrets_capture, kernel_capture]
    listed = analyze("info", *originals)["private"].transform_values { |topic| topic["values"] }
    assert_equal ['class="A", file="/SECRETfile.rb"', 'filename="/SECRETpath"'], listed["arguments"]
    assert_equal %w[SECRETlib.so:SECRETfunction net:pay ruby:SECRETfunction], listed["probes"].sort
    assert_includes listed["commands"], "SECRETcomm"
    assert_equal [["/SECRET/linux/fs/"], nil], listed.values_at("directories", "other")
    redacted = rewrite(*originals, "--redact")
    refute_includes plain_bytes(redacted), "SECRET"
    assert_empty analyze("info", redacted)["private"]
  end

  def test_redaction_keeps_what_the_kernel_names
    redacted = rewrite(secrets_capture, kernel_capture, "--redact")
    assert_equal "--syscalls 'write*' --probe [redacted] --kernel [redacted] --comm [redacted] " \
                 "--errors ENOENT",
                 analyze("info", redacted)["system"]["options"]
    assert_equal [%w[write ENOENT]], pluck(analyze("syscalls", redacted)["errors"], "call", "error")
    assert_equal %w[ruby:object__create probe-1 probe-2 probe-3 tracepoint:sched_switch],
                 pluck(analyze("probes", redacted)["probes"], "name")
    %w[do_sys_open fs/open.c lookup NULL].each { |name| assert_includes plain_bytes(redacted), name }
  end

  def test_fitting_drops_system_calls_before_samples_and_says_so
    capture(options: "--syscalls all -r 100") do
      random = Random.new(1)
      5000.times { |time| syscall(time, time + 1, "read", result: random.rand(2**60)) }
      sample(0, 5000, ["work"])
      finish(5000)
    end
    small = rewrite("app.rtf", "--max-size", "4K")
    assert_equal [%w[dropped-syscalls], top("app.rtf")], [edits(small), top(small)]
    assert_equal ["-r 100", false],
                 [analyze("info", small)["system"]["options"], analyze("syscalls", small)["traced"]]
  end
end
