# frozen_string_literal: true

require "etc"
require "native_tracing"

# Sampling native programs, and the C code under Ruby.
class RecordNativeTest < NativeTracingTest
  SOURCES = File.join(ROOT, "tests/programs/native_sampling")
  FLAGS = %w[-fomit-frame-pointer -fno-optimize-sibling-calls].freeze
  ROOTS = /\A(_start|clone3?|__clone3?|libc\.so\.6\+0x\h+)\z/.freeze

  def build(source, name, *flags)
    super(File.join(SOURCES, source), *FLAGS, *flags, name: name)
  end

  def work(*arguments)
    [build("work.c", "work"), *arguments.map(&:to_s)]
  end

  def with_extension(source, *options)
    [RUBY, "--disable-gems", *options, "-r", build("extension.c", "extension.so", "-shared", "-fPIC"), "-e",
     source]
  end

  # As an ordinary user, who has perf events and ptrace.
  def record_as_user(*arguments)
    need File.read("/proc/sys/kernel/perf_event_paranoid").to_i <= 2, "perf events that users may open"
    user = Etc.getpwnam("nobody")
    FileUtils.cp(program("rt-record"), @dir)
    File.chown(user.uid, user.gid, @dir) if ROOT_USER
    become = ROOT_USER ? ["setpriv", "--reuid=#{user.uid}", "--regid=#{user.gid}", "--clear-groups"] : []
    execute(*become, "./rt-record", "-o", "app.rtf", *arguments.map(&:to_s)).tap do |result|
      assert_equal 0, result.status, result.err
    end
  end

  def share(stacks, &block)
    stacks.select(&block).values.sum.fdiv(stacks.values.sum)
  end

  def assert_shares(measured)
    cpu = folded("app.rtf")
    assert_in_delta 1, cpu.values.sum.fdiv(SECOND) / measured.values.sum, 0.05
    cpu.delete(["[lost]"])
    # The program's calls for its clock, which perf puts at up to a twentieth of its time.
    assert_operator cpu.delete(["[kernel]"]).to_i, :<, 0.2 * cpu.values.sum
    assert_in_delta measured["heavy"] / measured.values.sum, share(cpu) { |stack, _|
                                                               stack.include?("heavy")
                                                             }, 0.06
    assert_operator share(cpu) { |stack, _| stack.first == "_start" }, :>, 0.95
    assert_equal(["native"], info["processes"].map { |process| process["runtime"] })
  end

  def assert_states
    found = threads
    assert_equal %w[reader sleeper spinner work], found.keys.sort
    assert_in_delta 0.8, found["spinner"]["cpu_ns"].fdiv(SECOND), 0.06
    assert_in_delta 0.8, wall_seconds(found["sleeper"]), 0.15
    %w[reader sleeper work].each do |name|
      assert_operator part(found[name], "blocked_ns", "runnable_ns"), :>, 0.95
    end
    wall = folded("app.rtf", "--profile", "wall")
    { "sleeper" => /nanosleep/, "reader" => /read/, "states" => /futex|join|libc\.so/ }.each do |caller, leaf|
      waits = wall.select { |stack, _| stack.include?(caller) && stack.last =~ leaf && stack.first =~ ROOTS }
      assert_operator waits.values.sum.fdiv(SECOND), :>, 0.6, wall
    end
  end

  def test_shares_and_lines_of_a_c_program
    assert_shares(JSON.parse(record!("-r", 999, "--", *work("shares")).out))
    line = File.readlines(File.join(SOURCES, "work.c")).index { |text| text.include?("burn(0.03)") } + 1
    assert_includes folded("app.rtf", "--lines").keys.flatten, "heavy (#{SOURCES}/work.c:#{line})"
  end

  def test_threads_on_and_off_the_processor
    record!("--", *work("states"))
    assert_states
  end

  def test_without_root_perf_events_take_the_samples
    assert_shares(JSON.parse(record_as_user("-r", 299, "--", *work("shares")).out))
    assert_equal "ptrace+perf", info["system"]["backend"]
    record_as_user("--", *work("states"))
    assert_states
  end

  def test_without_root_time_in_the_kernel_is_not_given_to_user_code
    need File.read("/proc/sys/kernel/perf_event_paranoid").to_i == 2, "perf_event_paranoid 2"
    record_as_user("--", *work("zeros"))
    cpu = folded("app.rtf")
    assert_in_delta 0.5, cpu.values.sum.fdiv(SECOND), 0.1
    assert_operator seconds_in(cpu, "main"), :<, 0.1
    assert_includes cpu.keys, ["[kernel]"] unless cpu.key?(["[lost]"])
  end

  def test_short_threads_and_forks_are_seen
    used = Float(record_as_user("-r", 499, "--", *work("short_threads")).out)
    assert_operator seconds_in(folded("app.rtf"), "brief") / used, :>, 0.6
    record!("-r", 499, "--", *work("forks"))
    parent, child = info["processes"].map { |process| folded("app.rtf", "--pid", process["pid"]) }
    assert_equal [0, 0], [seconds_in(parent, "heavy"), seconds_in(child, "light")]
    assert_operator seconds_in(child, "forks", "heavy"), :>, 0.2
  end

  def test_the_exec_of_a_slow_child_of_vfork_is_noticed
    %i[record! record_as_user].each do |recorder|
      FileUtils.rm_f(path("app.rtf"))
      send(recorder, "--", *work("vforks"))
      assert_operator seconds_in(folded("app.rtf"), "descend"), :>, 0.05
      assert_includes info["processes"].map { |process| process["command"] }, "second deep 1"
    end
  end

  def test_processes_beyond_the_limit_on_descriptors_are_warned_of
    result = execute("prlimit", "--nofile=96", program("rt-record"), "-o", "app.rtf", "--",
                     "sh", "-c", "for each in $(seq 80); do sleep 1 & done; wait")
    assert_equal [0, 1], [result.status, result.err.scan("some processes are recorded late").size], result.err
  end

  def test_a_daemon_holds_the_recording_open_and_another_program_does_not
    record!("--", "perl", "-e", "exit if fork; select(undef, undef, undef, 1)")
    assert_operator info["duration_ns"], :>=, SECOND
    leftover = Integer(record!("--", "sh", "-c", "sleep 20 >/dev/null 2>&1 & echo $!").out)
    assert_equal 1, Process.kill("KILL", leftover)
  end

  def test_a_running_program_by_its_pid
    pid = background("sleep", "60")
    record!("--pid", pid, "-d", "300ms")
    waits = folded("app.rtf", "--profile", "wall").select { |stack, _| stack.last.include?("nanosleep") }
    assert_in_delta 0.3, waits.values.sum.fdiv(SECOND), 0.1
  end

  def test_a_process_that_outlives_its_main_thread
    hooked = build("work.c", "hooked", "-finstrument-functions")
    result = record!("--trace", "calls,malloc", "--", hooked, "main_exits")
    refute_match(/warning/, result.err)
    wall = folded("app.rtf", "--profile", "wall")
    assert_operator seconds_in(wall, "heir", "burn"), :>, 0.1
    assert_operator seconds_in(wall, "late", "nanosleep"), :>, 3
    assert_operator seconds_in(wall, "main"), :<, 0.3
    assert_equal 30, folded("app.rtf", "--profile", "call-count")[["late"]]
    assert_equal 30_000, folded("app.rtf", "--profile", "leaked", "--focus", "^late$").values.sum

    pid = background(*work("lingers"))
    wait_until("its main thread is gone") { File.read("/proc/#{pid}/stat").include?(") Z") }
    record!("--pid", pid, "-d", "500ms")
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "linger", "pause"), :>, 0.25
  end

  def test_a_large_stack_is_whole_and_a_huge_one_is_marked
    { 15 => "_start", 40 => "[truncated]" }.each do |depth, root|
      record!("--", *work("deep", depth))
      stacks = folded("app.rtf").keys.select { |stack| stack.include?("burn") }
      assert_equal [root], stacks.map(&:first).uniq
      assert_equal [depth + 1], stacks.map { |stack| stack.count("descend") }.uniq if root == "_start"
    end
  end

  def test_unseen_cpu_time_is_explained_though_the_process_ends_before_a_flush
    perf_event_open = "298"
    result = tool("with_filter", "refuse", perf_event_open,
                  program("rt-record"), "-o", "app.rtf", "--flush", "60s", "--",
                  *script("system('sh', '-c', 'ulimit -t 1; while :; do :; done')"))
    assert_equal 0, result.status, result.err
    assert_match(/native code shows as \[unknown\], because perf events can't be used/, result.err)
  end

  def test_no_system_call_fails_for_being_sampled
    result = execute(program("rt-record"), "--backend", "ptrace", "-r", "2000", "-o", "app.rtf", "--",
                     *work("interruptions"))
    assert_equal "0\n", result.out
  end

  def test_kernel_stacks
    need ROOT_USER, "root"
    kernel = File.read("/proc/kallsyms").scan(/ [tT] (\w+)/).flatten.to_h { |name| [name, true] }
    record!("--kernel-stacks", "--backend", "bpf", "--", *work("zeros"))
    cpu = folded("app.rtf")
    assert_operator share(cpu) { |stack, _|
                      stack.join(";") =~ /main;read_zeros;.*do_syscall_64;.*read/
                    }, :>, 0.8
    assert_operator share(cpu) { |stack, _| kernel[stack.last] }, :>, 0.8
    record!("--kernel-stacks", "--backend", "bpf", "--", RUBY, "--disable-gems", "-e", "sleep 0.3")
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "Kernel#sleep", "do_syscall_64"), :>,
                    0.2
    assert_match(/needs BPF/, record("--kernel-stacks", "--backend", "ptrace", "--", "true").err)
  end

  def test_debians_own_programs_reach_their_entry_points
    File.binwrite(path("text"), File.binread(program("rt-record")) * 3)
    [%w[zstd -q -14 --single-thread -f text], ["perl", "-e", "$h{$_ % 999} .= sqrt for 1..1500000"],
     ["/usr/bin/ruby", "-rjson", "-e", "9000.times { JSON.parse((1..99).map { |n| [n.to_s] }.to_json) }"]]
      .each do |command|
      record!("--native-all", "-r", 999, "--", *command)
      cpu = folded("app.rtf").reject { |stack, _| [["[unknown]"], ["[lost]"]].include?(stack) }
      assert_operator share(cpu) { |stack, _| stack.none?("[truncated]") }, :>=, 0.99, command.first
      assert_operator share(cpu) { |stack, _|
                        stack.first(4).any?(/start_main|start_thread|clone/)
                      }, :>=, 0.97
    end
  end

  # Each stack that has the last of these frames has exactly them, up to there.
  def assert_stack(expected, *selection)
    stacks = folded("app.rtf", *selection).select { |stack, _| stack.include?(expected.last) }
    assert_operator stacks.values.sum.fdiv(SECOND), :>, 0.05
    assert_equal [expected], stacks.keys.map { |stack| stack.first(stack.index(expected.last) + 1) }.uniq
  end

  # The machine may keep the recorder waiting for a good part of so short a run.
  def assert_seen_or_counted(seconds, stacks, rate)
    lost = info["lost"].values_at("recorder_stalled", "short_threads").compact.sum.fdiv(rate)
    assert_operator seconds_in(stacks) + [lost, seconds / 2].min, :>, seconds,
                    -> { [info["lost"], folded("app.rtf")].inspect }
  end

  def test_native_frames_are_in_the_order_of_the_calls
    source = <<~RUBY
      def inner; i = 0; Extension.spin while (i += 1) < 3; end
      def outer; Extension.around { [1].map { inner } }; end
      def run; stop = Process.clock_gettime(2) + 0.3; Extension.around { outer } while Process.clock_gettime(2) < stop; end
      def nap; Extension.around { Extension.nap }; end
      run; nap; Thread.new { run }.join; Fiber.new { run }.resume
    RUBY
    around = %w[Extension.around around inner_callback]
    jits = since?("3.3") ? [[], %w[--yjit --yjit-call-threshold=2]] : [[]]
    jits.each do |options|
      record!("--native", "-r", 499, "--", *with_extension(source, *options))
      below = ["Object#run", *around, "block in Object#run", "Object#outer", *around, "block in Object#outer",
               "Array#map", "block (2 levels) in Object#outer", "Object#inner",
               "Extension.spin", "spin", "spin_in_c"]
      found = folded("app.rtf").select { |stack, _| stack.last == "spin_in_c" }
      # Now and then a stack can't be had whole, and says so.
      cut, whole = found.partition { |stack, _| stack.include?("[truncated]") }.map(&:to_h)
      assert_equal [["<main>", *below], ["block in <main>", *below]], whole.keys.sort
      assert_seen_or_counted 0.75, whole, 499
      assert_operator cut.values.sum, :<=, 0.01 * found.values.sum
      assert_stack(["<main>", "Object#nap", *around, "block in Object#nap", "Extension.nap", "nap"],
                   "--profile", "wall")
    end
  end

  def test_zlib_shows_below_its_method_and_the_interpreter_does_not
    record!("--native", "-r", 499, "--", RUBY, "--disable-gems", "-rzlib", "-e",
            "text = Random.new(1).bytes(99_999).unpack1('b*'); 3.times { Zlib::Deflate.deflate(text) }")
    cpu = folded("app.rtf")
    assert_operator share(cpu) { |stack, _|
                      stack.join(";") =~ /\A<main>;.*Zlib::Deflate.deflate;(.*;)?deflate;/
                    }, :>, 0.7
    files = analyze("top", "app.rtf", "-n", 0)["functions"].map { |function| function["module"].to_s }
    assert_empty files.grep(/libruby/)
    refute_empty files.grep(/libz\./)
  end

  def test_inlined_frames_are_thinned_out_of_a_stack_too_deep_for_a_capture
    record!("--native", "--", *with_extension("4.times { Extension.nap_deeply }"))
    stacks = folded("app.rtf", "--profile", "wall").keys
    assert_equal 20_001, stacks.map { |stack| stack.count("descend") }.max
  end

  def test_deep_blocks_keep_their_whole_ruby_stack
    [100, 700].each do |depth|
      record!("--native", "--", *with_extension(<<~RUBY))
        def down(n)
          return [1].map { down(n - 1) } if n > 0
          stop = Process.clock_gettime(2) + 0.3
          Extension.spin while Process.clock_gettime(2) < stop
        end
        Extension.around { down(#{depth}) }
      RUBY
      stacks = folded("app.rtf").keys.select { |stack| stack.last == "spin_in_c" }
      native = depth == 100 ? %w[around inner_callback] : %w[[truncated]]
      blocks = ["Object#down", "Array#map", "block in Object#down"] * depth
      assert_equal [["<main>", "Extension.around", *native, "block in <main>", *blocks,
                     "Object#down", "Extension.spin", "spin", "spin_in_c"]], stacks
    end
  end
end
