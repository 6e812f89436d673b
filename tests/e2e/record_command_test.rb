# frozen_string_literal: true

require "etc"
require "pty"
require "recording"

# How a recording starts and ends.
class RecordCommandTest < RecordingTest
  def test_a_command_that_does_nothing_gives_a_valid_capture_and_no_alarm
    result = record!("--", RUBY, "-e", "1")
    assert_complete
    assert_match(/\Art-record: [\d,]+ samples? of \d threads? over .*: [\d.]+ \w*B in app.rtf$/, result.err)
    assert_includes result.err, "rt-analyze top app.rtf"
    refute_match(/warning/, result.err)
  end

  def test_a_ruby_that_waits_on_stdin
    input, writer = IO.pipe
    pid = background(RUBY, in: input)
    result = record!("--pid", pid, "-d", "500ms")
    assert_complete
    refute_match(/warning/, result.err)
    assert_operator part(threads["main"], "blocked_ns"), :>, 0.5
    writer.close
    assert_equal 0, finish(pid)
  end

  def test_the_commands_status_input_and_output_pass_through
    result = record("-o", "app.rtf", "--", RUBY, "-e", "print $stdin.read.upcase; sleep 0.1; exit 7",
                    stdin_data: "hi")
    assert_equal [7, "HI"], [result.status, result.out]
    assert_complete
    assert_equal 7, CaptureReader.read(path("app.rtf")).events(:process_exit).first[:value]
    assert_equal 137, record("-o", "app.rtf", "--", RUBY, "-e", "Process.kill(:KILL, $$)").status
    assert_complete
  end

  def test_the_command_inherits_nothing_of_the_recorder
    limit = { rlimit_nofile: [200, 2000] }
    # No shell reads the status, because one blocks all signals while it starts a child.
    [["sh", "-c", "ls /proc/$$/fd; ulimit -n; env"],
     ["grep", "-E", "SigBlk|SigIgn|NoNewPrivs|CapEff", "/proc/self/status"]].each do |probe|
      assert_equal execute(*probe, **limit).out, record!("--", *probe, **limit).out
    end
  end

  def test_what_is_stored_about_the_run
    ENV["RT_TEST_SECRET"] = "swordfish"
    record!("--meta", "build=1", "--meta", "note=a=b c", "--meta", "build=42", "--", RUBY, "-e", "sleep 0.2")
    assert_equal({ "build" => "42", "note" => "a=b c" }, info["meta"])
    assert_equal ["ruby #{VERSION}", "#{RUBY} -e 'sleep 0.2'"],
                 info["processes"][0].values_at("runtime", "command")
    assert_equal Etc.uname.values_at(:release, :nodename),
                 CaptureReader.read(path("app.rtf")).runs[0].facts.values_at("kernel", "host")
    refute_includes execute("zstd", "-dcf", "app.rtf", binmode: true).out, "swordfish"
    assert_equal 0o600, File.stat(path("app.rtf")).mode & 0o777
  ensure
    ENV.delete("RT_TEST_SECRET")
  end

  def test_int_term_and_hup_finish_the_file_and_leave_the_target_alone
    pid, = start(*ruby("states"))
    %w[INT TERM HUP].each do |signal|
      # As a script does for a job that it starts with &.
      previous = trap("INT", "IGNORE")
      recorder = start_recorder("--pid", pid)
      trap("INT", previous)
      sleep 0.3
      Process.kill(signal, recorder)
      assert_equal 0, finish(recorder)
      assert_complete
      assert_operator seconds_in(folded("app.rtf"), "Object#spin"), :>, 0
      refute_match(/[\e\r]/, recorder_log)
      File.delete(path("app.rtf"))
    end
    assert_nil Process.wait(pid, Process::WNOHANG)
  end

  def test_term_and_hup_are_passed_on_to_a_command
    %w[TERM HUP].each do |signal|
      script = "trap('#{signal}') { exit 3 }; puts; $stdout.flush; sleep"
      recorder, = start(*recorder("-o", "app.rtf", "--", RUBY, "-e", script), err: File::NULL)
      Process.kill(signal, recorder)
      assert_equal 3, finish(recorder)
      assert_complete
    end
  end

  def test_a_signal_to_the_whole_group_reaches_the_command_once
    source = "count = 0; trap(:TERM) { count += 1 }; puts; sleep 0.01 while count < 1; sleep 0.3; exit count"
    recorder, = start(*recorder("-o", "app.rtf", "--", *script(source)), err: File::NULL, pgroup: true)
    Process.kill("TERM", -recorder)
    assert_equal 1, finish(recorder)
    assert_complete
  end

  def test_a_recorder_that_is_blocked_on_its_output_passes_term_on
    output, writer = IO.pipe
    writer.fcntl(1031, 4096) # F_SETPIPE_SZ
    command = script("trap('TERM') { exit 3 }; burn(1); File.write('busy', ''); sleep")
    recorder = background(*recorder("-o", "/dev/stdout", "--flush", "5ms", "--", *command), out: writer,
                                                                                            err: File::NULL)
    wait_until("the command has run on") { File.exist?(path("busy")) }
    Process.kill("TERM", recorder)
    assert_equal 3, finish(recorder)
    output.close
  end

  def test_a_command_outlives_the_duration
    result = record("-o", "app.rtf", "-d", "300ms", "--", RUBY, "-e", "sleep 1.5; print 'done'; exit 4")
    assert_equal [4, "done"], [result.status, result.out]
    assert_complete
    assert_operator info["duration_ns"], :<, 1.4 * SECOND
  end

  def test_the_targets_exit_finishes_the_file
    pid, = start(*ruby("states"))
    recorder = start_recorder("--pid", pid)
    sleep 0.3
    Process.kill("KILL", pid)
    assert_equal 0, finish(recorder)
    assert_complete
    assert_operator seconds_in(folded("app.rtf"), "Object#spin"), :>, 0
  end

  def test_a_killed_recorder_loses_at_most_its_last_second
    pid, = start(*ruby("states", "four"))
    recorder = start_recorder("--pid", pid)
    started = now
    sleep 2.5
    lived = now - started
    Process.kill("KILL", recorder)
    finish(recorder)

    assert_equal 1, tool("rt-analyze", "verify", "app.rtf").status
    refute info["complete"]
    threads.each_value { |thread| assert_operator wall_seconds(thread), :>=, lived - 1 }
    before = cpu_seconds(pid)
    wait_until("the target has run on") { cpu_seconds(pid) > before + 0.1 }
  end

  def test_a_capture_can_go_to_stdout
    result = record("-o", "-", "--", RUBY, "-e", "puts 'chatter'; sleep 0.1", binmode: true)
    assert_includes result.err, "chatter"
    File.binwrite(path("app.rtf"), result.out)
    assert_complete
  end

  def test_no_samples_at_rate_zero
    record!("-r", 0, "--", RUBY, "-e", "sleep 0.2")
    assert_complete
    assert_equal [0, 1], [info["events"]["sample"], info["processes"].size]
  end

  def test_a_terminal_gets_a_status_line_and_ctrl_c_works
    pid, = start(*ruby("states"))
    PTY.spawn({ "TERM" => "xterm" },
              *recorder("-o", path("app.rtf"), "--pid", pid)) do |screen, keyboard, recorder|
      @children << recorder
      text = +""
      Timeout.timeout(60) { text << screen.readpartial(4096) until text.match?(/\rRecording: .* samples/) }
      keyboard.write("\x03")
      assert_equal 0, finish(recorder)
    end
    assert_complete
  end

  def test_the_recorder_keeps_few_capabilities
    pid, = start(*ruby("states"))
    recorder = start_recorder("--pid", pid)
    wait_for_samples
    # DAC_READ_SEARCH, KILL, SYS_PTRACE, PERFMON and BPF.
    allowed = [2, 5, 19, 38, 39].sum { |bit| 1 << bit }
    assert_equal 0, File.read("/proc/#{recorder}/status")[/CapPrm:\s*(\h+)/, 1].hex & ~allowed
  end

  def test_under_sudo_the_command_and_the_file_are_the_users
    need ROOT_USER, "root"
    user = Etc.getpwnam("nobody")
    sudo = ["env", "SUDO_UID=#{user.uid}", "SUDO_GID=#{user.gid}", "SUDO_USER=nobody"]
    File.chown(user.uid, user.gid, @dir)
    script = "print [Process.uid, Process.euid, Process.gid, ENV['HOME']].join(' '); sleep 0.3"
    result = execute(*sudo, *recorder("-o", "app.rtf", "--", RUBY, "-e", script))
    assert_equal [0, "#{user.uid} #{user.uid} #{user.gid} #{user.dir}"], [result.status, result.out],
                 result.err
    assert_equal [user.uid, user.gid], [File.stat(path("app.rtf")).uid, File.stat(path("app.rtf")).gid]
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "Kernel#sleep"), :>, 0.2

    Dir.mkdir(path("roots"), 0o755)
    File.write(path("roots/precious"), "mine")
    File.symlink("roots/precious", path("planted.rtf"))
    execute(*sudo, *recorder("--force", "-o", "planted.rtf", "--", RUBY, "-e", "1"))
    assert_equal 125,
                 execute(*sudo, *recorder("--force", "-o", "roots/precious", "--", RUBY, "-e", "1")).status
    assert_equal "mine", File.read(path("roots/precious"))
  end

  # In a pid namespace of its own, where the next pid can be chosen.
  def test_a_process_that_takes_over_the_pid_is_not_recorded
    need execute("unshare", "-pf", "--mount-proc", "true").status.zero?, "pid namespaces"
    script = <<~SHELL
      "$1" -e 'def original; loop {}; end; original' & target=$!
      shift; ruby=$1; shift
      "$@" --pid $target & recorder=$!
      until [ -e app.rtf ]; do sleep 0.05; done; sleep 0.5
      kill -STOP $recorder; kill -KILL $target; wait $target
      echo $((target - 1)) > /proc/sys/kernel/ns_last_pid
      "$ruby" -e 'def impostor; loop {}; end; impostor' &
      [ $! = $target ] || exit 99
      sleep 1; kill -CONT $recorder; wait $recorder
    SHELL
    result = execute("unshare", "-pf", "--mount-proc", "sh", "-c", script, "sh", RUBY, RUBY,
                     *recorder("-o", "app.rtf"))
    assert_equal 0, result.status, result.err
    assert_complete
    stacks = folded("app.rtf", "--profile", "wall")
    assert_operator seconds_in(stacks, "Object#original"), :>, 0
    assert_equal 0, seconds_in(stacks, "Object#impostor")
    assert_operator seconds_in(stacks), :<, info["duration_ns"].fdiv(SECOND) - 0.8
  end
end
