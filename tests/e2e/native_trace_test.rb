# frozen_string_literal: true

require "native_tracing"

# --trace calls on C programs that are built with -finstrument-functions.
class NativeTraceTest < NativeTracingTest
  BUILDS = [%w[cc -O2 -D_FORTIFY_SOURCE=2], %w[cc -O0], %w[clang -O2]].freeze
  JUMPS = { "" => 1, "dive" => 10, "dive;dive" => 10, "dive;dive;leap" => 10, "wide" => 10, "leap" => 10,
            "folded" => 10, "folded;leaf" => 10, "recurse" => 10, "recurse;leaf" => 10,
            "recurse;recurse" => 10, "recurse;recurse;recurse" => 10,
            "recurse;recurse;recurse;recurse" => 10, "recurse;recurse;recurse;recurse;leap" => 10 }.freeze

  def hazards(*options, **choices)
    build("hazards.c", HOOKS, *options, "-ldl", **choices)
  end

  def trace_part(part, *options, program: hazards)
    trace_native("calls", [program, *part], *options)
  end

  # The counts of a part of hazards.c, given from its own function on.
  def under(part, stacks)
    stacks.transform_keys { |stack| "main;#{part};#{stack}".chomp(";") }.merge("main" => 1)
  end

  def assert_in_every_build(part, stacks)
    BUILDS.each do |compiler, *options|
      trace_part(part, program: hazards(*options, compiler: compiler))
      assert_equal under(part, stacks), counts, "#{compiler} #{options.join(' ')}"
    end
  end

  def start_flood(*options, part: "flood")
    input, go = IO.pipe
    command = recorder("-o", "app.rtf", "--trace", "calls", "-r", 0, *options, "--", hazards, part)
    pid, _, output = start(*command, in: input, err: path("recorder.log"))
    [pid, output, go]
  end

  def test_a_short_program_is_traced_whole_and_named
    result = record!("--trace", "calls", "--", build("fib.c", HOOKS), 15)
    assert_match(/\A610 /, result.out)
    assert_equal({ "fib" => 1973, "main" => 1 }, totals)
    assert_equal [1974, 1974], info["events"].values_at("call", "return")
    assert_match(/fib\.c\z/, analyze("top", "app.rtf")["functions"].first["file"])
    assert_empty notices
    assert_complete
  end

  def test_inlined_functions_alloca_and_arguments_on_the_stack
    assert_in_every_build("frames", "" => 1, "eight" => 10, "folded" => 20, "folded;leaf" => 20, "wide" => 10)
  end

  def test_sixteen_threads_across_epochs
    trace_part("threads", "--flush", "10ms", "--epoch", "10ms")
    workers = { "worker" => 16, "worker;work" => 16, "worker;work;leaf" => 1_600_000 }
    assert_equal under("threads", "" => 1).merge(workers), counts
    assert_nothing_lost
  end

  def test_any_number_of_threads_and_their_rings_are_used_again
    channels = Integer(trace_part("crowd").out)
    assert_equal [200, 2000], counts.values_at("guest;leaf", "worker;work;leaf")
    assert_includes 5..12, channels
    assert_nothing_lost
  end

  def test_a_thread_is_one_for_the_sampler_and_the_tracer
    record!("--trace", "calls", "--", hazards, "mixed")
    assert_equal 1, analyze("threads", "app.rtf")["threads"].size
    assert_operator info["events"]["sample"], :>, 0
  end

  def test_longjmp
    assert_in_every_build("jumps", JUMPS)
  end

  def test_musl
    File.write(path("hooks.c"), %w[enter exit].map { |hook| "void __cyg_profile_func_#{hook}() {}\n" }.join)
    hooks = build(path("hooks.c"), "-shared", "-fPIC", compiler: "musl-gcc")
    trace_part("jumps", program: hazards(hooks, compiler: "musl-gcc"))
    assert_equal under("jumps", JUMPS), counts
  end

  def test_address_sanitizer_and_another_preloaded_library
    environment = { "LD_PRELOAD" => build("plugin.c", HOOKS, "-shared", "-fPIC") }
    command = recorder("-o", "app.rtf", "--trace", "calls", "-r", 0, "--", hazards("-fsanitize=address"))
    assert_equal 0, execute(SANITIZED ? {} : environment, *command, "jumps").status
    assert_equal under("jumps", JUMPS), (counts.select { |stack, _| stack.start_with?("main") })
    assert_equal 1, counts["plugin_load"] unless SANITIZED
  end

  def test_exceptions
    stacks = { "main" => 1, "main;guarded" => 20, "main;guarded;thrower" => 20, "main;guarded;clean" => 20,
               "main;guarded;thrower;thrower" => 20, "main;wide" => 10 }
    %w[g++ clang++].each do |compiler|
      trace_native("calls", build("exceptions.cc", HOOKS, compiler: compiler))
      assert_equal stacks, counts, compiler
    end
  end

  def test_handlers_on_an_alternate_stack
    assert_in_every_build("alternate", "" => 1, "trip" => 20, "trip;handler" => 20, "trip;leaf" => 10,
                                       "trip;handler;in_handler" => 20, "wide" => 10)
  end

  def test_handlers_that_interrupt_the_hooks
    calls, signals = trace_part("storm").out.split.map(&:to_i)
    assert_equal({ "main" => 1, "storm" => 1, "leaf" => calls, "handler" => signals,
                   "in_handler" => signals }, totals)
    assert_empty counts.keys.grep_v(/\Amain(;storm(;leaf)?(;handler(;in_handler)?)?)?\z/)
    assert_nothing_lost
  end

  def test_handlers_that_jump_out_of_the_hooks
    signals = Integer(trace_part("escapes").out)
    assert_equal signals, totals["in_handler"]
    assert_equal 1, counts["main;escapes;wide"]
    assert_empty counts.keys.grep(/leaf;leaf|handler;leaf/)
  end

  def test_pthread_exit_and_cancellation
    trace_part("endings")
    others = { "quitter" => 3, "farewell" => 3, "farewell;leaf" => 3, "sleeper" => 1, "sleeper;work" => 1,
               "sleeper;work;leaf" => 1000 }
    assert_equal under("endings", "" => 1).merge(others), counts
    assert_equal(*info["events"].values_at("call", "return"))
  end

  def test_fork_vfork_exec_and_a_kill
    assert_equal 137, record("-o", "app.rtf", "--trace", "calls", "--", hazards, "children").status
    stacks = under("children", "" => 1, "work" => 1, "work;leaf" => 3, "wide" => 1, "become" => 1)
    stacks.merge!(under("crash", "" => 1, "work" => 1, "work;leaf" => 5), "main;nothing" => 1, "main" => 3)
    assert_equal stacks, counts
    record("-o", "app.rtf", "--trace", "calls", "--no-children", "--", hazards, "children")
    assert_equal [2, nil, nil, 5], counts.values_at("main", "main;children;work", "main;nothing",
                                                    "main;crash;work;leaf")
  end

  def test_libraries_that_take_turns_at_one_address
    libraries = %w[red tan].map { |name| build("plugin.c", HOOKS, "-shared", "-fPIC", "-DNAME=#{name}") }
    calls = %w[red tan].product(%w[load run unload]).to_h { |words| [words.join("_"), 3] }
    trace_part(["plugins", *libraries])
    assert_equal under("plugins", calls.merge("" => 1)), counts
    trace_part(["plugins", *libraries], "--trace-stacks")
    assert_equal calls, totals.slice(*calls.keys)
    assert_empty counts.keys.grep(/\[unknown\]/)
  end

  def test_deep_recursion
    trace_part("depths")
    assert_equal 5000, totals["deep"]
    assert_equal(*info["events"].values_at("call", "return"))
  end

  def test_stacks_show_callers_without_hooks_and_count_no_calls_of_them
    trace_part("callbacks", "--trace-stacks")
    assert_empty counts.keys.grep_v(/\A_start;.*;main/)
    assert_equal [1, 1, 1], [count_of(/;main;callbacks;unseen_outer;unseen_inner;leaf\z/),
                             count_of(/;main;callbacks;leaf\z/), count_of(/;callbacks;.*qsort.*;compare\z/)]
    assert_equal 5, info["events"]["call"]
  end

  def test_filters
    trace_part("mixed", "--only", "wo*")
    assert_equal({ "work" => 8, "work;leaf" => 800 }, counts)
    assert_empty notices
    trace_part("mixed", "--max-depth", 3)
    assert_equal under("mixed", "" => 1, "work" => 8, "nap" => 8), counts
    trace_part("mixed", "--min-duration", "25ms")
    assert_equal 8, counts["main;mixed;nap"]
    assert_operator totals["leaf"], :<, 8
    trace_part("nothing", "--only", "absent")
    assert_told(/no traced method matched --only 'absent'/)
  end

  def test_each_rotated_file_stands_alone
    trace_part("mixed", "--rotate", "100ms")
    files = Dir.glob(path("app*.rtf"))
    assert_operator files.size, :>, 1
    assert_equal 800, (files.sum do |file|
      stacks = tool("rt-convert", file, "--profile", "call-count", "--to", "folded", "-o", "-").out
      stacks[/^main;mixed;work;leaf (\d+)/, 1].to_i
    end)
  end

  def test_a_drop_is_counted_and_the_stack_is_found_again
    pid, output, go = start_flood("--on-full", "drop", "--flush", "50ms")
    Process.kill("STOP", pid)
    go.puts
    assert_equal "0\n", output.gets
    Process.kill("CONT", pid)
    wait_until("the loss is written") { info["lost"]["trace_ring_full"] }
    go.puts
    assert_equal 0, finish(pid)
    assert_equal 1, counts["main;flood;wide"]
    assert_operator info["lost"]["trace_ring_full"], :>=, 2 * (1_000_000 - counts["main;flood;leaf"])
  end

  def test_a_killed_recorder_leaves_the_program_correct
    pid, output, go = start_flood
    Process.kill("KILL", pid)
    finish(pid)
    go.close
    assert_equal "0\n", Timeout.timeout(30) { output.read }
  end

  def test_a_program_that_overwrites_its_rings_spoils_only_its_trace
    told = Array.new(4) do |seed|
      assert_equal "done\n", trace_part(["scribble", seed], "--trace-stacks").out
      assert_complete
      notices.grep(/made no sense/)
    end
    refute_empty told.flatten
  end

  def test_the_rings_that_an_agent_wipes_when_it_gives_up_hold_no_calls
    pid, output, go = start_flood(part: "outlast")
    Process.kill("STOP", pid)
    go.puts
    assert_equal "done\n", output.gets
    Process.kill("CONT", pid)
    assert_equal 0, finish(pid)
    assert_told(/silent for so long/)
    assert_empty totals.keys - %w[main outlast leaf]
  end

  def test_a_program_that_enters_a_sandbox_is_traced_until_then_and_lives
    program = build("sandbox.c", HOOKS)
    assert_equal "alive\n", trace_native("calls,malloc", program, "--trace-stacks").out
    assert_told(/prepared for a seccomp filter/)
    assert_told(/none of its memory is listed as leaked/)
    assert_equal 3, totals["descend"]
    trace_native("calls", [program, "lenient"], "--trust-seccomp")
    assert_equal 3 + 2001, totals["descend"]
  end

  def test_says_why_nothing_was_traced
    trace_native("calls", build("fib.c"))
    assert_told(/ran no Ruby and no instrumented code. Build it with -finstrument-functions/)
    trace_native("calls", build("fib.c", HOOKS, "-static"))
    assert_told(/linked statically/)
    trace_native("calls,gc", build("fib.c", HOOKS))
    assert_told(/trace only Ruby/)
    trace_native("calls", build("fib.c", HOOKS), "--paused")
    assert_told(/--paused is for Ruby/)
    record!("--trace", "calls", "-d", "200ms", "--pid", background("sleep", "30"))
    assert_told(/can't be with --pid/)
  end

  def test_wrappers_get_no_message_and_ruby_no_native_calls
    trace_native("calls", ["sh", "-c", "#{build('fib.c', HOOKS)} 5; true"])
    assert_equal [15, []], [totals["fib"], notices]
    source = "def shown; end; require 'fiddle'; Fiddle.dlopen(ARGV[0]); shown; print ENV['LD_PRELOAD']"
    command = [RUBY, "-e", source, build("plugin.c", HOOKS, "-shared", "-fPIC")]
    assert_match(/rtrace_calls/, trace_native("calls", ["sh", "-c", '"$@"; true', "sh", *command]).out)
    assert_equal [1, 0, []], [totals["Object#shown"], totals["plugin_load"], notices]
    assert_empty trace_native("calls", command).out
  end
end
