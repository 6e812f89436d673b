# frozen_string_literal: true

require "helper"
require "capture_reader"
require "timeout"

# The base of the tests that record real processes. RT_RUBY chooses the Ruby, and RT_BACKEND the back end.
class RecordingTest < ToolTest
  RUBY = ENV.fetch("RT_RUBY", RbConfig.ruby)
  VERSION = Gem::Version.new(`#{RUBY} -e "print RUBY_VERSION"`)
  ROOT_USER = Process.uid.zero?
  BACKEND = ENV.fetch("RT_BACKEND", ROOT_USER ? "bpf" : "ptrace")
  YAMA = "/proc/sys/kernel/yama/ptrace_scope"
  SECOND = 1_000_000_000
  STATES = %w[cpu_ns gc_ns gvl_wait_ns blocked_ns runnable_ns].freeze

  def setup
    super
    @children = []
    need ROOT_USER || BACKEND != "bpf", "root, for BPF"
    need ROOT_USER || !File.exist?(YAMA) || File.read(YAMA).to_i.zero?, "root, because of Yama"
  end

  def teardown
    @children.each { |pid| end_child(pid) }
    super
  end

  def since?(version)
    VERSION >= Gem::Version.new(version)
  end

  def fixture(name)
    File.join(ROOT, "tests/programs", "#{name}.rb")
  end

  # The command line that runs one of tests/programs.
  def ruby(name, *arguments)
    [RUBY, "--disable-gems", "-W0", fixture(name), *arguments.map(&:to_s)]
  end

  # The same for a few lines, which can use tests/programs/common.rb.
  def script(source)
    [RUBY, "--disable-gems", "-W0", "-r", fixture("common"), "-e", source]
  end

  # A prefix that keeps a command on one processor, always the same.
  def pinned
    ["taskset", "-c", File.read("/proc/self/status")[/Cpus_allowed_list:\s*(\d+)/, 1]]
  end

  def recorder(*arguments)
    [program("rt-record"), "--backend", BACKEND, *arguments.map(&:to_s)]
  end

  def record(*arguments, **options)
    execute(*recorder(*arguments), **options)
  end

  def record!(*arguments, **options)
    result = record("-o", "app.rtf", *arguments, **options)
    assert_equal 0, result.status, result.err.scrub
    result
  end

  # Records a program from start to end, and returns the JSON that it printed last.
  def record_program(name, *arguments, options: [])
    JSON.parse(record!(*options, "--", *ruby(name, *arguments)).out.lines.last)
  end

  # Starts a process that teardown ends if the test doesn't.
  def background(*command, **options)
    Process.spawn(*command, chdir: @dir, **options).tap { |pid| @children << pid }
  end

  # Starts a program and waits for its first line. Returns its pid, that line, and the rest of its output.
  def start(*command, **options)
    output, writer = IO.pipe
    pid = background(*command, out: writer, **options)
    writer.close
    [pid, Timeout.timeout(60) { output.gets }, output]
  end

  # Starts the recorder and waits until it records.
  def start_recorder(*arguments, **options)
    pid = background(*recorder("-o", "app.rtf", *arguments), err: path("recorder.log"), **options)
    wait_until("the capture exists") { File.exist?(path("app.rtf")) }
    pid
  end

  # A child's exit status, as a shell would report it.
  def finish(pid)
    _, status = Timeout.timeout(120) { Process.wait2(pid) }
    @children.delete(pid)
    refute_match(/Sanitizer|runtime error:/, recorder_log)
    status.exitstatus || (128 + status.termsig)
  end

  def recorder_log
    File.exist?(path("recorder.log")) ? File.read(path("recorder.log")).scrub : ""
  end

  def wait_until(what, seconds = 60)
    deadline = now + seconds
    until (result = yield)
      flunk "gave up waiting until #{what}\n#{recorder_log}" if now > deadline
      sleep 0.01
    end
    result
  end

  def wait_for_samples(count = 1)
    wait_until("samples are written") do
      result = tool("rt-analyze", "info", "app.rtf", "--json")
      result.status.zero? && JSON.parse(result.out)["events"]["sample"] >= count
    end
  end

  def now
    Process.clock_gettime(Process::CLOCK_MONOTONIC)
  end

  def cpu_seconds(pid)
    Dir.glob("/proc/#{pid}/task/*/schedstat").sum { |file| Integer(File.read(file).split.first) }.fdiv(SECOND)
  end

  def info
    analyze("info", "app.rtf")
  end

  def threads(*selection)
    analyze("threads", "app.rtf", *selection)["threads"].to_h { |thread| [thread["name"], thread] }
  end

  def wall_seconds(thread)
    thread.values_at(*STATES).sum.fdiv(SECOND)
  end

  # The part of a thread's life that it spent in these states.
  def part(thread, *states)
    thread.values_at(*states).sum.fdiv(thread.values_at(*STATES).sum)
  end

  # Seconds in the stacks that have all these frames.
  def seconds_in(stacks, *names)
    stacks.sum { |stack, value| (names - stack).empty? ? value : 0 }.fdiv(SECOND)
  end

  def assert_complete
    tool!("rt-analyze", "verify", "app.rtf")
    assert_predicate CaptureReader.read(path("app.rtf")), :complete?
  end

  private

  def end_child(pid)
    Process.kill("KILL", pid)
    Process.wait(pid)
  rescue Errno::ESRCH, Errno::ECHILD
    nil
  end
end
