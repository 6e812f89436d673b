# frozen_string_literal: true

require "tracing"

# Loading the agent into a running process. RT_THOROUGH asks for 200 rounds, and for a kill at every step.
class TraceAttachTest < TracingTest
  THOROUGH = ENV.key?("RT_THOROUGH")
  KINDS = %w[busy sleeping threaded].freeze
  EVERYTHING = "calls,c-calls,gc,gvl,raise,alloc"
  # Each call by which the recorder changes the target or what it holds.
  STEPS = %w[ptrace process_vm_writev ftruncate pwrite64 fcntl].freeze
  MEMFD_CREATE = 319
  REBOOT = 169

  Target = Struct.new(:pid, :input, :output)

  KINDS.each do |kind|
    define_method("test_counts_in_a_#{kind}_process") do
      target = start_steady(kind)
      assert_traces target
      ask(target) while agent_in?(target.pid)
      assert_empty memfds(target)
      assert_correct target
    end

    define_method("test_rounds_of_attaching_to_a_#{kind}_process") do
      target = start_steady(kind)
      (THOROUGH ? 200 : 6).times do |round|
        record!("--trace", EVERYTHING, "--pid", target.pid, "-d", "#{1 + (round * 7 % 40)}ms", "-q")
        assert_operator memfds(target).size, :<=, 2
      end
      assert_traces target
      assert_correct target
    end

    define_method("test_a_recorder_killed_while_attaching_to_a_#{kind}_process") do
      killed = STEPS.sum { |step| kill_at_each(step, kind) }
      assert_operator killed, :>=, THOROUGH ? 40 : 4
    end
  end

  def test_the_open_calls_are_those_at_the_moment_of_attaching
    pid, = start(*script("def inner; sleep 0.001; end; def outer; puts; loop { inner }; end; outer"))
    result = record!("--trace", "calls", "--pid", pid, "-d", 0.5)
    assert_match(/slower until it is restarted/, result.err)
    assert_equal ["Object#outer;Object#inner"], (counts.keys.map { |stack| stack.sub("Kernel#loop;", "") })
  end

  def test_a_process_that_sleeps_throughout_is_left_asleep
    pid, _, output = start(*script("puts; start = wall_clock; sleep 1.5; puts wall_clock - start >= 1.5"))
    wait_until("it sleeps") { File.read("/proc/#{pid}/status").match?(/^State:\s+S/) }
    record!("--trace", "calls", "--pid", pid, "-d", 0.1)
    assert_told(/didn't get to run Ruby code/)
    assert_equal "true\n", output.gets
    assert_equal 0, finish(pid)
  end

  if VERSION >= Gem::Version.new("3.0")
    # Ruby finalizes a File in a postponed job, and whoever runs one job runs them all.
    def test_the_main_ractor_is_traced_though_another_loads_the_agent
      input, writer = IO.pipe
      pid, = start(*script(<<~RUBY), in: input)
        def marked; end
        Ractor.new { loop { File.new("/dev/null"); GC.start; sleep 0.005 } }
        puts
        $stdin.gets
        deadline = wall_clock + 20
        count_to(1000) until Object.const_defined?(:RtraceAgent) || wall_clock > deadline
        3.times { marked }
        exit!(0)
      RUBY
      wait_until("it reads") { File.read("/proc/#{pid}/syscall").match?(/\A(0|7|271) /) }
      recorder = start_recorder("--trace", "calls", "--only", "Object#marked", "--pid", pid)
      wait_until("the agent is loaded") { File.read("/proc/#{pid}/maps").match?(/ 0+ .*memfd:rtrace-agent/) }
      writer.puts
      assert_equal [0, 0], [finish(pid), finish(recorder)]
      refute_match(/doesn't understand/, recorder_log)
      assert_equal 3, totals["Object#marked"]
    end
  end

  def test_forks_and_new_programs_are_traced
    pid, = start(*script(<<~RUBY))
      def forked; end
      puts
      sleep 0.01 until Object.const_defined?(:RtraceAgent)
      Process.wait(fork { 5.times { forked } })
      system(#{RUBY.inspect}, "--disable-gems", "-e", "def fresh; end; sleep 0.01 until Object.const_defined?(:RtraceAgent); 6.times { fresh }")
    RUBY
    record!("--trace", "calls", "--pid", pid, "-d", 60)
    assert_equal [5, 6], totals.values_at("Object#forked", "Object#fresh")
  end

  def test_retained_objects_at_the_end_of_an_attach
    pid, = start(*script(<<~RUBY))
      class Kept; end
      class Dropped; end
      puts
      sleep 0.01 until Object.const_defined?(:RtraceAgent)
      kept = Array.new(70) { Kept.new }
      File.write("made", kept.size)
      loop { Dropped.new; sleep 0.0002 }
    RUBY
    recorder = start_recorder("--trace", "retained", "--pid", pid)
    wait_until("the objects are made") { File.exist?(path("made")) }
    sleep 0.1
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    retained = totals("--classes", profile: "retained")
    assert_equal 70, retained["[Kept]"]
    assert_operator retained["[Dropped]"], :<=, 5
  end

  def test_the_hooks_come_off_after_the_recorder_is_killed
    target = start_steady("busy")
    recorder = start_recorder("--trace", "calls", "--pid", target.pid)
    wait_until("the agent is there") { agent_in?(target.pid) }
    refused = record("--trace", "gc", "--pid", target.pid, "-o", "second.rtf", "-d", 0.1)
    assert_equal 125, refused.status
    assert_match(/another rt-record is tracing/, refused.err)
    Process.kill("KILL", recorder)
    ask(target)
    wait_until("the agent has left") { !agent_in?(target.pid) }
    assert_correct target
  end

  def test_a_container_that_has_none_of_our_files
    unshare = %w[unshare --pid --mount --net --time --monotonic 1000 --fork --mount-proc --kill-child]
    need execute(*unshare, "true").status.zero?, "the right to make namespaces"
    target = start_steady("threaded", *unshare, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', LIBRARY)
    parent = target.pid
    target.pid = Integer(File.read("/proc/#{parent}/task/#{parent}/children"))
    assert_traces target
    assert_equal [target.pid, 1], threads["main"].values_at("tid", "namespace_tid")
    assert_correct target, parent
  end

  def test_a_seccomp_filter_that_might_kill_is_refused
    need ROOT_USER && File.read("/proc/self/status").match?(/^Seccomp:\s+0/), "root, outside seccomp"
    deadly = start_steady("busy", program("with_filter"), "kill", MEMFD_CREATE.to_s)
    result = record("-o", "app.rtf", "--trace", "calls", "--trust-seccomp", "--pid", deadly.pid)
    assert_equal 125, result.status
    assert_match(/seccomp filter that may kill it for memfd_create/, result.err)
    assert_match(/may be traced +no: .*memfd_create/,
                 record("--check", "--trace", "gc", "--pid", deadly.pid).out)
    assert_correct deadly

    harmless = start_steady("busy", program("with_filter"), "kill", REBOOT.to_s)
    assert_traces harmless
    blind = ["setpriv", "--bounding-set=-sys_admin",
             *recorder("-o", "app.rtf", "--trace", "gc", "--pid", harmless.pid, "-d", 0.05)]
    assert_match(/might kill it.*--trust-seccomp/, execute(*blind).err)
    assert_equal 0, execute(*blind, "--trust-seccomp").status
    assert_correct harmless
  end

  if VERSION >= Gem::Version.new("3.3")
    def test_a_jit_is_warned_of_before_attaching
      target = start_steady("busy", "env", "RUBY_YJIT_ENABLE=1")
      assert_traces target
      assert_match(/runs YJIT.*stays slower/, recorder_log)
      assert_correct target
    end
  end

  private

  def start_steady(kind, *wrapper)
    input, writer = IO.pipe
    pid, ready, output = start(*wrapper, *ruby("steady", kind), in: input)
    input.close
    assert_equal "ready\n", ready
    Target.new(pid, writer, output)
  end

  def ask(target)
    target.input.puts
    assert_equal "answered\n", Timeout.timeout(60) { target.output.gets }
  end

  def assert_correct(target, child = target.pid)
    target.input.close
    assert_equal "correct\n", Timeout.timeout(60) { target.output.gets }
    assert_equal 0, finish(child)
  end

  def memfds(target)
    Dir.glob("/proc/#{target.pid}/fd/*").select { |link| File.readlink(link).include?("rtrace") }
  end

  # Waits for the trace to begin, and then has the target make a known number of calls.
  def assert_traces(target)
    FileUtils.rm_f(path("app.rtf"))
    recorder = start_recorder("--trace", "calls", "--only", "Object#answer", "--on-full", "wait",
                              "--flush", "20ms", "--pid", target.pid)
    wait_until("calls are traced") do
      ask(target)
      tool("rt-analyze", "top", "app.rtf", "--profile", "call-count").out.include?("Object#answer")
    end
    marker = now
    3.times { ask(target) }
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    since = marker - CaptureReader.read(path("app.rtf")).runs[0].monotonic_origin.fdiv(SECOND)
    assert_equal 3, counts("--since", format("%.6f", since))["Object#answer;Object#work"]
  end

  # strace kills the recorder as it enters the nth call of this kind, each time beside a new target.
  def kill_at_each(step, kind)
    stride = THOROUGH ? 1 : 17
    (1 + (KINDS.index(kind) * 2 % stride)).step(by: stride).take_while do |nth|
      target = start_steady(kind)
      strace = ["strace", "-o", File::NULL, "-e", step, "-e", "inject=#{step}:signal=KILL:when=#{nth}"]
      command = recorder("-q", "-o", "killed.rtf", "--force", "-r", 0, "--trace", EVERYTHING, "-d", "60ms")
      result = execute({ "ASAN_OPTIONS" => "detect_leaks=0" }, *strace, *command, "--pid", target.pid.to_s)
      assert_includes [0, 137], result.status, result.err
      assert_traces target
      assert_correct target
      result.status == 137
    end.size
  end
end
