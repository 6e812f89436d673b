# frozen_string_literal: true

require "recording"

# The time that is recorded is the time that the program's own clocks measured.
class RecordTimeTest < RecordingTest
  # On a busy machine, ptrace gets fewer samples out of each second.
  def test_shares_and_total_match_the_programs_cpu_clock
    measured = record_program("shares", "mixed", BACKEND == "ptrace" ? 7 : 4, options: %w[-r 999])
    assert_operator info["events"]["sample"], :>=, 3000
    assert_shares measured, 0.03
    assert_in_epsilon measured["total"], analyze("top", "app.rtf")["total"].fdiv(SECOND), 0.05
  end

  def test_one_long_c_call_weighs_as_much_as_ruby_code
    measured = record_program("shares", "one_call")
    assert_shares measured, 0.03
    assert_in_epsilon measured["alpha"],
                      seconds_in(folded("app.rtf"), "Zlib::Deflate.deflate", "Object#alpha"), 0.06
  end

  def test_work_that_repeats_at_the_sampling_rate
    assert_shares record_program("shares", "periodic", 500, 8, options: %w[-r 500]), 0.03
  end

  def test_work_in_bursts_between_sleeps
    assert_shares record_program("shares", "bursts", options: %w[-r 999]), 0.03
  end

  def test_gc_appears_under_the_method_that_allocates
    measured = record_program("shares", "garbage", options: %w[-r 999])
    stacks = folded("app.rtf")
    share = seconds_in(stacks, "Object#alpha", "[gc]") / seconds_in(stacks, "Object#alpha")
    assert_operator share, :>, 0.1
    assert_in_delta measured["gc"] / measured["alpha"], share, 0.12 if since?("3.1")
    assert_operator seconds_in(stacks, "Object#beta", "[gc]"), :<, 0.01 * seconds_in(stacks, "Object#beta")
    assert_equal stacks.sum { |stack, value| stack.last == "[gc]" ? value : 0 }, threads["main"]["gc_ns"]
  end

  def test_four_threads_are_seen_with_their_states
    pid, = start(*ruby("states", "four"))
    sleep 0.3
    record!("--pid", pid, "-d", 1)
    spinner = "spinner with a name past fifteen bytes"
    seen = threads
    assert_equal ["main", "popper", "sleeper", spinner], seen.keys.sort
    seen.each_value { |thread| assert_in_delta info["duration_ns"].fdiv(SECOND), wall_seconds(thread), 0.05 }
    assert_operator part(seen[spinner], "cpu_ns", "runnable_ns"), :>, 0.98
    assert_equal 0, seconds_in(folded("app.rtf"), "Thread#join")
    { "main" => "Thread#join", "sleeper" => "Kernel#sleep",
      "popper" => "Thread::Queue#pop" }.each do |name, leaf|
      assert_operator part(seen[name], "blocked_ns"), :>, 0.98
      assert_equal leaf,
                   analyze("top", "app.rtf", "--profile", "wall", "--thread", name)["functions"][0]["name"]
    end
    assert_empty seen.values.map { |thread| thread["tid"].to_s } - Dir.children("/proc/#{pid}/task")
  end

  # Each gives up the GVL for a moment, and then waits out the spinner's time slice of 100 ms.
  def test_waiting_for_the_gvl_after_sleep_or_io_is_not_blocked
    pid, = start(*ruby("states", "contended"))
    record!("--pid", pid, "-d", 1.5)
    %w[napper reader].each { |name| assert_operator part(threads[name], "gvl_wait_ns"), :>, 0.7, name }
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "IO#sysread", "[gvl wait]"), :>, 1
  end

  def test_c_code_outside_the_gvl_is_cpu_time_of_its_own_thread
    pid, = start(*ruby("states", "parallel"))
    record!("--pid", pid, "-d", 1.5)
    { "deflater" => "Zlib::Deflate.deflate", "spinner" => "Object#spin" }.each do |name, frame|
      stacks = folded("app.rtf", "--thread", name)
      assert_operator seconds_in(stacks), :>, 0.2
      assert_operator seconds_in(stacks, frame) / seconds_in(stacks), :>, 0.95
    end
  end

  def test_a_thread_that_shares_a_processor_is_runnable_half_the_time
    pid, = Array.new(2) { start(*pinned, *ruby("states")) }.first
    record!("--pid", pid, "-d", 1.5)
    main = threads["main"]
    assert_operator part(main, "runnable_ns"), :>, 0.4
    assert_operator part(main, "cpu_ns", "runnable_ns"), :>, 0.98
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "Object#spin"), :>, 1.4
  end

  def test_a_sleep_lasts_as_long_at_any_rate
    [10, 999].each do |rate|
      record_program("sleepers", options: ["-r", rate])
      %w[one two].each do |name|
        stacks = folded("app.rtf", "--profile", "wall", "--thread", name)
        assert_in_delta 2, seconds_in(stacks, "Kernel#sleep"), 0.06
      end
    end
  end

  def test_threads_that_start_and_die_throughout
    measured = record_program("short_threads", options: %w[-r 299])
    stacks = folded("app.rtf")
    assert_in_epsilon measured["total"], seconds_in(stacks), 0.06
    brief, main = %w[Object#brief_work Object#main_work].map { |name| seconds_in(stacks, name) }
    assert_in_delta 0.5, brief / (brief + main), 0.08
    assert_operator brief + main, :>, 0.7 * seconds_in(stacks)
    assert_equal 0, seconds_in(folded("app.rtf", "--thread", "main"), "Object#brief_work")
    assert_equal 0, seconds_in(folded("app.rtf", "--thread", "brief"), "Object#main_work")
    assert_operator wall_seconds(threads["main"]), :>=, measured["elapsed"] - 0.05
  end

  def test_each_of_a_crowd_of_threads_has_its_whole_time
    pid, = start(*ruby("states", "crowd", 200))
    record!("--pid", pid, "-d", 1.2)
    seen = threads
    assert_equal 202, seen.size
    seen.each_value { |thread| assert_in_delta info["duration_ns"].fdiv(SECOND), wall_seconds(thread), 0.1 }
    stacks = folded("app.rtf", "--profile", "wall")
    assert_operator seconds_in(stacks, "Kernel#sleep") / seconds_in(stacks), :>, 0.98
  end

  def test_stacks_carry_over_from_epoch_to_epoch
    pid, = start(*ruby("states", "four"))
    sleep 0.3
    record!("--pid", pid, "-d", 1, "--flush", "50ms", "--epoch", "100ms")
    assert_operator CaptureReader.read(path("app.rtf")).chunks.map(&:epoch).uniq.size, :>, 3
    stacks = folded("app.rtf", "--profile", "wall")
    ["Thread#join", "Kernel#sleep", "Thread::Queue#pop", "Object#spin"].each do |frame|
      assert_in_delta info["duration_ns"].fdiv(SECOND), seconds_in(stacks, frame), 0.06, frame
    end
  end

  def test_time_that_a_stopped_recorder_missed_is_marked_lost
    pid, = start(*ruby("states"))
    recorder = start_recorder("--pid", pid, "-r", 2000)
    wait_for_samples
    Process.kill("STOP", recorder)
    before = cpu_seconds(pid)
    wait_until("the target has run on") { cpu_seconds(pid) > before + 1.5 }
    Process.kill("CONT", recorder)
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)

    assert_operator info["lost"].values.sum, :>, 1000
    assert_match(/[\d,]+ lost \(\w+\): the recorder/, recorder_log)
    assert_operator seconds_in(folded("app.rtf"), "[lost]"), :>, 0.7
    assert_in_delta info["duration_ns"].fdiv(SECOND), wall_seconds(threads["main"]), 0.1
  end

  def test_an_exit_while_the_recorder_is_stopped_is_counted_and_spoils_nothing
    pid, = start(*script("puts; def first; burn(1); end; first; burn(0.5)"))
    recorder = start_recorder("--pid", pid)
    sleep 0.3
    Process.kill("STOP", recorder)
    finish(pid)
    Process.kill("CONT", recorder)
    finish(recorder)
    assert_operator info["lost"].fetch("recorder_stalled"), :>, 50
    assert_operator seconds_in(folded("app.rtf"), "Object#first"), :>, BACKEND == "bpf" ? 0.6 : 0.03
  end

  def test_exec_from_another_thread_keeps_the_time_before_it
    record!("--", *script("burn(0.6); Thread.new { exec 'sleep', '0.2' }.join"))
    assert_in_delta 0.6, seconds_in(folded("app.rtf"), "Object#burn"), 0.06
  end

  def test_more_threads_than_descriptors
    record!("--", *script("Array.new(60) { Thread.new { sleep 1 } }.each(&:join)"), rlimit_nofile: 64)
    assert_in_epsilon 60, seconds_in(folded("app.rtf", "--profile", "wall"), "Kernel#sleep"), 0.05
  end

  def test_a_method_is_not_shown_after_it_has_returned
    record!("-r", 10, "--", *script("def early; burn(0.3); end; early; 20.times { burn(0.0002); sleep 0.1 }"))
    assert_equal 0,
                 seconds_in(folded("app.rtf", "--since", "#{info['duration_ns'] - SECOND}ns"), "Object#early")
  end

  def test_a_class_that_is_named_late
    source = "kind = Class.new { def work(time); burn(time); end }; " \
             "kind.new.work(0.2); Late = kind; Late.new.work(0.6)"
    record!("--flush", "100ms", "--", *script(source))
    assert_operator seconds_in(folded("app.rtf"), "Late#work"), :>, 0.4
  end

  private

  def assert_shares(measured, tolerance)
    stacks = folded("app.rtf")
    names = measured.keys - ["total"]
    recorded = names.to_h { |name| [name, seconds_in(stacks, "Object##{name}")] }
    names.each do |name|
      assert_in_delta measured[name] / measured.values_at(*names).sum, recorded[name] / recorded.values.sum,
                      tolerance
    end
  end
end
