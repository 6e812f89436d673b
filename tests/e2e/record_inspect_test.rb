# frozen_string_literal: true

require "recording"

# --snapshot and --check, which look at a process and record nothing.
class RecordInspectTest < RecordingTest
  AS_NOBODY = %w[setpriv --reuid=65534 --regid=65534 --clear-groups].freeze
  SPINNER = "spinner with a name past fifteen bytes"
  Seen = Struct.new(:tid, :state, :frames)

  def setup
    super
    need ROOT_USER, "root, to run as both root and another user"
  end

  def test_a_snapshot_has_each_threads_state_and_stack
    pid, = start(*ruby("states", "four"))
    seen = snapshot_when(pid) { |threads| threads["main"].state == "blocked" }
    assert_equal ["main", "sleeper", "popper", SPINNER], seen.keys
    assert_equal ["blocked", "blocked", "blocked", "on CPU, holds the GVL"], seen.values.map(&:state)
    assert_equal pid, seen["main"].tid
    assert_empty seen.values.map { |thread| thread.tid.to_s } - Dir.children("/proc/#{pid}/task")
    assert_match(/states.rb:\d+:in 'Kernel#sleep'/, seen["sleeper"].frames.first)
    assert_match(/in 'Object#spin'/, seen[SPINNER].frames[-2])
    assert_empty Dir.children(@dir)
  end

  def test_a_deadlock_has_the_lines_of_rubys_own_backtraces
    pid, line = start(*ruby("deadlock"))
    seen = snapshot(pid)
    JSON.parse(line).each do |name, places|
      assert_equal(places, seen[name].frames.map { |frame| frame[/\A.*:\d+(?=:in ')/] })
      assert_match(/Mutex#lock'\z/, seen[name].frames.first)
      assert_includes seen[name].frames.join, "in 'block in Bank#transfer'"
      assert_equal "blocked", seen[name].state
    end
  end

  def test_a_stopped_process_stays_stopped
    pid, = start(*ruby("states", "four"))
    snapshot_when(pid) { |threads| threads["main"].state == "blocked" }
    Process.kill("STOP", pid)
    wait_until("it has stopped") { kernel_states(pid) == ["T"] }
    seen = snapshot(pid)
    assert_equal ["stopped", "stopped", "stopped", "stopped, holds the GVL"], seen.values.map(&:state)
    assert_includes seen[SPINNER].frames.join, "Object#spin"
    assert_equal ["T"], kernel_states(pid)
    Process.kill("CONT", pid)
    assert_equal "on CPU, holds the GVL", snapshot(pid)[SPINNER].state
  end

  def test_waiting_for_the_gvl_and_collecting
    pid, = start(*ruby("states", "contended"))
    seen = snapshot_when(pid) { |threads| threads["napper"].state == "waiting for the GVL" }
    assert_includes seen["napper"].frames.join, "Kernel#loop"

    pid, = start(*script("puts :ready; loop { GC.start }"))
    seen = snapshot_when(pid) { |threads| threads["main"].state == "in GC, holds the GVL" }
    assert_includes seen["main"].frames.first, "GC.start"
  end

  def test_names_are_safe_on_a_terminal
    pid, = start(*script('Thread.current.name = "a\e[2J\n\"b"; $0 = "title\e[2J"
                          eval("puts :ready; sleep", nil, "path\e[2J")'))
    text = inspect!("--snapshot", "--pid", pid)
    assert_includes text, 'Thread "a\x1B[2J\x0A\x22b"'
    assert_includes text, '    path\x1B[2J:1:in '
    [text, inspect!("--check", "--pid", pid)].each do |report|
      assert_includes report, 'title\x1B[2J'
      refute_includes report, "\e"
    end
  end

  def test_descendants_are_found_through_a_shell_and_printed_once
    family = script("reader, writer = IO.pipe
                     child = fork { writer.close; reader.read }
                     report([$$, child]); $stdin.read")
    input, keeper = IO.pipe
    shell, line = start("sh", "-c", '"$@"; true', "sh", *family, in: input)
    parent, child = JSON.parse(line)
    assert_equal [parent, child], processes_in("--pid", shell)
    assert_equal [child, parent], processes_in("--pid", child, "--pid", shell)
    assert_equal [parent], processes_in("--no-children", "--pid", parent)
    assert_match(/sampled natively\n.*\n\nProcess #{parent}$/, inspect!("--check", "--pid", shell))
    assert_refused(/process #{shell} is not running Ruby/, "--snapshot", "--no-children", "--pid", shell)
  ensure
    keeper.close
    finish(shell)
  end

  def test_a_process_in_another_pid_namespace
    need execute("unshare", "-pf", "true").status.zero?, "pid namespaces"
    wrapper, = start("unshare", "-pf", "--kill-child", *ruby("deadlock"))
    text = inspect!("--snapshot", "--pid", wrapper)
    pid = text[/^Process (\d+)/, 1]
    assert_includes text, "Thread \"main\" (tid #{pid}, 1 in its namespace)"
    assert_equal 2, text.scan("Mutex#lock").size
    assert_match(/namespace pid +1, in another pid namespace/, inspect!("--check", "--pid", pid))
  end

  def test_a_snapshot_of_what_is_not_there
    gone = background("true").tap { |pid| finish(pid) }
    assert_refused(/there is no pid #{gone}/, "--snapshot", "--pid", gone)
    assert_refused(/use it as rt-record --snapshot --pid PID/, "--snapshot")
    pid, = start(*ruby("states"))
    assert_refused(/missing.layout/, "--snapshot", "--layout", "missing.layout", "--pid", pid)
    result = record("--snapshot", "--pid", gone, "--pid", pid)
    assert_equal 125, result.status
    assert_includes result.out, "Process #{pid} "
  end

  def test_an_ordinary_user_sees_their_own_process
    need !File.exist?(YAMA) || File.read(YAMA).to_i.zero?, "a Yama that lets users trace their own processes"
    pid, = start(*AS_NOBODY, RUBY, "--disable-gems", "-e", "def spin; puts; STDOUT.flush; loop {} end; spin")
    result = as_nobody("--snapshot", "--pid", pid)
    assert_equal 0, result.status, result.err
    assert_includes result.out, "-e:1:in 'Object#spin'"

    result = as_nobody("--check", "--pid", pid)
    assert_equal 0, result.status, result.out
    assert_match(/^  bpf +no: no permission.*CAP_BPF.*sudo/, result.out)
    assert_match(/^  CAP_SYS_PTRACE +no$/, result.out)
    assert_match(/^  back end +ptrace$/, result.out)
    assert_equal 125, as_nobody("--check", "--backend", "bpf").status
  end

  def test_an_ordinary_user_is_told_why_not
    pid, = start(*ruby("states"))
    refusal = /no permission to read process #{pid}: its owner is root.*sudo/
    result = as_nobody("--snapshot", "--pid", pid)
    assert_equal [125, ""], [result.status, result.out]
    assert_match refusal, result.err
    result = as_nobody("--check", "--pid", pid)
    assert_equal 125, result.status
    assert_match refusal, result.out
    assert_includes result.out, "Recording would not work."
  end

  def test_a_running_thread_with_another_tracer_has_no_stack
    pid, = start(*ruby("states", "four"))
    spinner = snapshot_when(pid) { |threads| threads["main"].state == "blocked" }[SPINNER]
    ptrace = 101
    seize = 0x4206
    start(*script("#{[pid, spinner.tid]}.each { |id| syscall(#{ptrace}, #{seize}, id, 0, 0) }; puts; sleep"))
    seen = snapshot(pid)
    assert_match(/\A\(no stack: .*couldn't be halted; .*already has a tracer/, seen[SPINNER].frames.join)
    assert_includes seen["sleeper"].frames.first, "Kernel#sleep"
    result = record("--check", "--backend", "ptrace", "--pid", pid)
    assert_equal 125, result.status
    assert_match(/may be halted +no: .*trace/, result.out)
  ensure
    # A traced process can't be reaped before its tracer has gone.
    @children.reverse!
  end

  def test_check_reports_the_machine
    text = inspect!("--check")
    assert_match(/^  kernel +Linux #{Regexp.escape(`uname -r`)}/, text)
    %w[BTF CAP_BPF bpf ptrace].each { |label| assert_match(/^  #{label} +yes$/, text) }
    assert_match(/^  perf_event_paranoid +#{File.read('/proc/sys/kernel/perf_event_paranoid')}/, text)
    assert_match(/^  Yama +\S/, text)
    assert_includes text, "Recording would work, with the bpf back end."
    assert_includes inspect!("--check", "--backend", "ptrace"), "with the ptrace back end."
    assert_empty Dir.children(@dir)
  end

  def test_check_reports_the_ruby
    pid, = start(*ruby("states"))
    text = inspect!("--check", "--pid", pid)
    assert_match(/^  Ruby +#{VERSION}$/, text)
    assert_match(/^  layout +\S/, text)
    assert_match(/^  namespace pid +#{pid}$/, text)
    assert_match(/^  back end +bpf$/, text)

    text = inspect!("--check", "--pid", background("sleep", "60"))
    assert_match(/^  Ruby +no, so it is sampled natively\n  back end +bpf$/, text)
  end

  private

  # The back end is left for rt-record to choose.
  def record(*arguments)
    tool("rt-record", *arguments)
  end

  def inspect!(*arguments)
    tool!("rt-record", *arguments).out
  end

  def as_nobody(*arguments)
    FileUtils.cp(program("rt-record"), @dir)
    File.chmod(0o755, @dir)
    execute(*AS_NOBODY, "./rt-record", *arguments.map(&:to_s))
  end

  # One process's threads, by name.
  def snapshot(pid)
    inspect!("--snapshot", "--no-children", "--pid", pid).split("\n\n").grep(/\A  Thread/).to_h do |text|
      heading, *frames = text.lines.map(&:strip)
      name, tid, state = heading.match(/\AThread "(.*)" \(tid (\d+)\): (.*)/).captures
      [name, Seen.new(Integer(tid), state, frames)]
    end
  end

  def snapshot_when(pid)
    wait_until("a snapshot shows the state") { snapshot(pid).then { |threads| threads if yield threads } }
  end

  def processes_in(*arguments)
    inspect!("--snapshot", *arguments).scan(/^Process (\d+)/).flatten.map(&:to_i)
  end

  def kernel_states(pid)
    Dir.glob("/proc/#{pid}/task/*/status").map { |file| File.read(file)[/^State:\t(.)/, 1] }.uniq
  end

  def assert_refused(message, *arguments)
    result = record(*arguments)
    assert_match message, result.err
    assert_equal [125, ""], [result.status, result.out]
  end
end
