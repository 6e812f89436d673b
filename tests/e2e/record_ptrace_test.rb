# frozen_string_literal: true

require "io/wait"
require "recording"

# The back end that needs no root, and its promise that the target runs on.
class RecordPtraceTest < RecordingTest
  NOBODY = %w[setpriv --reuid=65534 --regid=65534 --clear-groups].freeze

  def recorder(*arguments)
    [program("rt-record"), "--backend", "ptrace", *arguments.map(&:to_s)]
  end

  def test_an_ordinary_user_gets_it_without_asking
    FileUtils.cp(program("rt-record"), @dir)
    File.chmod(0o777, @dir)
    source = "def work; n = 0; n += 1 while n < 30_000_000; end; work"
    result = execute(*(NOBODY if ROOT_USER), "./rt-record", "-o", "app.rtf", "--", RbConfig.ruby, "-e",
                     source)
    assert_equal 0, result.status, result.err
    refute_match(/warning|BPF/, result.err)
    assert_equal "ptrace+perf", info["system"]["backend"]
    assert_equal "Object#work", analyze("top", "app.rtf")["functions"][0]["name"]

    result = execute(*(NOBODY if ROOT_USER), "./rt-record", "--backend", "bpf", "--", "true")
    assert_equal 125, result.status
    assert_match(/no permission to load the BPF program.*sudo/, result.err)
  end

  # On the recorder's processor, a thread that wakes during a tick is queued, and the kernel calls it running.
  def test_a_thread_that_has_only_just_woken_gets_no_cpu_time_for_its_sleep
    source = "totals = {}; 2500.times { burn(0.001); measure(totals, :sleep) { sleep 0.0005 } }; " \
             "report(share: totals[:sleep] / process_clock)"
    result = execute(*pinned, *recorder("-o", "app.rtf", "-r", 999, "--", *script(source)))
    stacks = folded("app.rtf")
    assert_operator seconds_in(stacks, "Kernel#sleep") / seconds_in(stacks), :<,
                    JSON.parse(result.out)["share"] + 0.005
  end

  # The kernel notices there that a slice is over. One call a millisecond takes under 1% of the time.
  def test_reading_a_cpu_clock_on_a_crowded_processor_is_not_where_the_time_goes
    start(*pinned, *ruby("states"))
    source = "count_to(100_000) while thread_clock < 1.5"
    execute(*pinned, *recorder("-o", "app.rtf", "-r", 999, "--", *script(source)))
    stacks = folded("app.rtf")
    assert_operator seconds_in(stacks, "Process.clock_gettime"), :<,
                    0.08 * seconds_in(stacks, "Object#count_to")
  end

  # Halts decide who runs next, and can keep one of them off the processor at every tick.
  def test_busy_threads_that_share_a_processor_are_both_seen
    need since?("3.0"), "Ractors"
    execute(*pinned, *recorder("-o", "app.rtf", "-r", 499, "--", *ruby("schedulers", "ractors")))
    %w[light heavy].each do |name|
      own = folded("app.rtf", "--thread", name)
      assert_operator seconds_in(own, "Object##{name}"), :>, 0.9 * seconds_in(own)
    end
  end

  # Only the thread's clock tells of a stop this short.
  def test_time_that_a_briefly_stopped_recorder_missed_is_marked_as_the_summary_says
    File.mkfifo(path("go"))
    pid, _, output = start(*script("puts; File.read('go'); burn(0.1); puts; sleep"))
    recorder = start_recorder("--pid", pid, "-r", 999)
    wait_for_samples
    Process.kill("STOP", recorder)
    File.write(path("go"), "")
    Timeout.timeout(60) { output.gets }
    Process.kill("CONT", recorder)
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    assert_match(/lost \(recorder_stalled\).*shows as \[lost\]/, recorder_log)
    assert_in_delta 0.1, seconds_in(folded("app.rtf"), "[lost]"), 0.02
  end

  # At this rate the thread is halted for a good part of the time, so many of these land in a halt.
  def test_the_target_runs_on_whenever_the_recorder_is_stopped
    pid, = start(*ruby("states"))
    recorder = start_recorder("--pid", pid, "-r", 999, pgroup: true)
    random = Random.new(1)
    150.times do |round|
      sleep random.rand(0.004)
      Process.kill(round.even? ? "STOP" : "TSTP", recorder)
      assert_runs_on pid
      Process.kill("CONT", recorder)
    end
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    assert_complete
  end

  # In a session of its own, as under a service manager, where SIGTSTP is ignored.
  def test_a_stop_that_lands_in_a_halt_is_only_put_off
    pid, = start(*ruby("states"))
    recorder = background("setsid", *recorder("-o", "app.rtf", "--pid", pid, "-r", 999), err: File::NULL)
    wait_for_samples
    60.times do
      Process.kill("STOP", recorder)
      assert_runs_on pid, 0.04
      wait_until("it is stopped", 10) { File.read("/proc/#{recorder}/status").match?(/State:\s+T/) }
      Process.kill("CONT", recorder)
      sleep 0.005
    end
  end

  def test_the_target_runs_on_whenever_the_recorder_is_killed
    pid, = start(*ruby("states"))
    random = Random.new(2)
    40.times do
      recorder = start_recorder("--pid", pid, "-r", 999)
      sleep 0.01 + random.rand(0.004)
      Process.kill("KILL", recorder)
      finish(recorder)
      assert_runs_on pid
      File.delete(path("app.rtf"))
    end
    assert_match(/TracerPid:\s+0$/, File.read("/proc/#{pid}/status"))
  end

  def test_the_target_runs_on_while_the_recorder_is_blocked_on_a_pipe
    pid, = start(*ruby("states"))
    output, writer = IO.pipe
    writer.fcntl(1031, 4096) # F_SETPIPE_SZ
    background(*recorder("-o", "-", "--flush", "5ms", "-r", 999, "--pid", pid), out: writer, err: File::NULL)
    wait_until("the pipe is full") { !writer.wait_writable(0) }
    sleep 0.2
    assert_runs_on pid, 0.2
    output.close
  end

  def test_no_signal_to_the_target_is_lost
    source = "count = 0; trap(:USR1) { count += 1; puts count }; puts; loop { count_to(100) }"
    pid, _, output = start(*script(source))
    start_recorder("--pid", pid, "-r", 999)
    Timeout.timeout(120) do
      (1..3000).each do |count|
        Process.kill("USR1", pid)
        assert_equal count, Integer(output.gets)
      end
    end
  end

  def test_a_stopped_target_stays_stopped
    pid, = start(*ruby("states"))
    start_recorder("--pid", pid, "-r", 999)
    20.times do
      Process.kill("STOP", pid)
      assert_predicate Process.wait2(pid, Process::WUNTRACED).last, :stopped?
      sleep 0.02
      assert_match(/State:\s+T/, File.read("/proc/#{pid}/status"))
      Process.kill("CONT", pid)
      assert_runs_on pid
    end
  end

  def test_a_waiting_thread_is_never_halted
    pid, = start(*script("puts; sleep"))
    sleep 0.2
    before = File.read("/proc/#{pid}/schedstat")
    record!("--pid", pid, "-d", 0.5)
    assert_equal before, File.read("/proc/#{pid}/schedstat")
  end

  def test_a_thread_that_execs_is_let_go
    # The second form goes straight to the system call, as a C extension would.
    source = <<~'SOURCE'
      command = ["/bin/sh", "-c", "sleep 0.01; exit 3"]
      words = [*command, nil].pack("p*")
      statuses = Array.new(60) do |round|
        Process.wait2(fork do
          Thread.new do
            burn(0.03)
            round.even? ? exec(*command) : syscall(59, command[0].dup, [words].pack("p").unpack1("Q"), 0)
          end.join
        end).last.exitstatus
      end
      p statuses.uniq
    SOURCE
    result = execute("timeout", "-s", "KILL", "100",
                     *recorder("-o", "app.rtf", "-r", 999, "--", *script(source)))
    assert_equal [0, "[3]\n"], [result.status, result.out]
  end

  def test_exec_keeps_a_programs_setuid_bit
    need ROOT_USER, "root"
    FileUtils.cp([program("rt-record"), "/usr/bin/id"], @dir)
    File.chown(12_345, nil, path("id"))
    File.chmod(0o4755, path("id"))
    File.chmod(0o777, @dir)
    need execute(*NOBODY, "./id", "-u").out == "12345\n", "a temporary directory where setuid works"
    source = "1000.times { |n| ENV[\"V\#{n}\"] = 'x' }; " \
             "60.times { Process.wait(fork { n = 0; n += 1 while n < 1_500_000; exec('./id', '-u') }) }"
    result = execute(*NOBODY, "./rt-record", "-o", "app.rtf", "-r", "999", "--", RbConfig.ruby, "-e", source)
    assert_equal ["12345"] * 60, result.out.split
    refute_match(/warning/, result.err)
  end

  def test_another_tracer_is_named
    pid, = start(*ruby("states"))
    tracer = background("strace", "-qq", "-o", File::NULL, "-p", pid.to_s)
    wait_until("strace is attached") { File.read("/proc/#{pid}/status").match?(/TracerPid:\s+#{tracer}$/) }
    result = record("-o", "app.rtf", "--pid", pid)
    assert_equal 125, result.status
    assert_match(/already has a tracer, pid #{tracer}.*sudo/, result.err)
    refute_path_exists path("app.rtf")
  end

  private

  def assert_runs_on(pid, seconds = 0.008)
    before = cpu_seconds(pid)
    assert wait_until("the target has run on", 20) { cpu_seconds(pid) > before + seconds }
  end
end
