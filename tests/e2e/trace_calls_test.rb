# frozen_string_literal: true

require "tracing"

# Calls and returns of launched programs, against counts that are known.
class TraceCallsTest < TracingTest
  def test_counts_through_raise_throw_and_break
    expected = { "rescues" => 10, "rescues;fails_below" => 10, "rescues;fails_below;fails" => 10,
                 "rescues;leaf" => 10, "catches" => 10, "catches;throws" => 10, "catches;leaf" => 10,
                 "breaks" => 10, "breaks;leaf" => 10, "uses_made" => 10, "uses_made;made" => 10,
                 "uses_made;made;leaf" => 10, "uses_made;made_fails" => 10,
                 "uses_made;made_fails;fails" => 10, "uses_made;leaf" => 10 }
    ["calls", "calls,c-calls"].each do |words|
      trace(words, "unwinding")
      assert_equal expected, known_counts, words
      assert_nothing_lost
      assert_equal(*info["events"].values_at("call", "return"))
    end
    assert_equal 10, count_of(/Known#catches;Kernel#catch;Array#map;Known#throws\z/)
  end

  def test_counts_equal_those_of_a_tracepoint
    work = 'require "optparse"; require "erb"; ERB.new("<%= [3, 1].sort.map(&:to_s).inspect %>" * 9).result'
    counting = "seen = Hash.new(0); TracePoint.new(:call, :c_call) { |event| seen[event.method_id] += 1 }" \
               ".enable { work }; seen.each { |name, count| puts [name, count].join(' ') }"
    # In the same process, since how often a Hash compares its keys depends on the process's seed.
    counted = trace_source("calls,c-calls", "def work; #{work}; end; #{counting}", "--only", "Object#work")
    expected = counted.out.lines.to_h(&:split)
    seen = Hash.new(0)
    totals.each { |name, count| seen[name.sub(/\A(?:[A-Z][\w:]*)[#.]/, "")] += count }
    assert_operator expected.size, :>, 50
    assert_equal(expected.transform_values { |count| Integer(count) }, seen.reject { |_, count| count.zero? })
  end

  def test_what_follows_a_stack_overflow_has_its_true_caller
    ["calls", "calls,c-calls"].each do |words|
      trace(words, "overflow")
      assert_equal({ "survives;leaf" => 2, "survives;twice" => 2, "survives;twice;leaf" => 4, "twice" => 1,
                     "twice;leaf" => 2, "survives" => 2 }, known_counts("--ignore", "overflows"))
      assert_equal 8, totals["Known#leaf"]
      assert_operator totals["Known#overflows"], :>, 5000
      assert_equal(*info["events"].values_at("call", "return"))
    end
  end

  def test_counts_in_a_stack_for_each_fiber
    trace("calls,c-calls", "fibers")
    assert_equal({ "produces" => 2, "produces;left" => 3, "produces;right" => 3, "waits" => 1000,
                   "twice" => 600, "twice;leaf" => 1200 }, known_counts)
    assert_empty(counts.keys.grep(/Object#fibers.*Known#/))
  end

  def test_counts_in_each_thread
    trace("calls", "threads", "-r", 999)
    # fib(n) makes 2 * F(n + 1) - 1 calls.
    [8361, 13_529, 21_891, 35_421].each_with_index do |calls, index|
      assert_equal calls, totals("--thread", "worker #{index}")["Known#fib"]
    end
    assert_equal 200, totals["Known#twice"]
    assert_equal 0, totals("--thread", "main")["Known#twice"]
    calls = events(:call).select { |call| call[:method].name == "Known#twice" }
    assert_equal 200, calls.map { |call| call.thread.key }.uniq.size
    assert_equal(*info["events"].values_at("thread_start", "thread_exit"))
    assert_operator info["threads"].size, :<, 210
    assert_equal(1, info["threads"].count { |thread| thread["name"] == "main" })
  end

  def test_counts_through_fork_exec_and_sudden_death
    pids = trace("calls", "family")
    expected = [{ "Known#left" => 3 }, { "Known#right" => 4 }, { "Known#made" => 5, "Known#leaf" => 5 },
                { "Object#spawned" => 6 }]
    pids["children"].zip(expected) { |pid, calls| assert_equal calls, own_totals("--pid", pid) }
    assert_equal({ "Known#twice" => 1, "Known#breaks" => 7, "Known#leaf" => 9, "Object#replaced" => 8 },
                 own_totals("--pid", pids["parent"]))
    assert_equal 3, count_of(/\AObject#family;.*Known#left\z/)
    assert_empty info["notices"]
  end

  def test_no_children_traces_the_command_alone
    trace("calls", "family", "--no-children")
    assert_equal %w[Known#breaks Known#leaf Known#twice Object#replaced], own_totals.keys.sort
  end

  def test_counts_while_code_is_moved_and_freed
    trace("calls", "churn")
    assert_equal((0...300).to_h { |round| ["made_#{round}", 1 + (round % 3)] },
                 totals.select { |name, _| name.start_with?("made_") })
    assert_equal 600, totals["Known#leaf"]
  end

  def test_a_command_waits_rather_than_lose_calls
    source = "def step; end; puts; STDOUT.flush; STDIN.gets; n = 0; (step; n += 1) while n < 1_500_000"
    recorder, _, _, go = start_traced(source)
    Process.kill("STOP", recorder)
    go.puts
    sleep 0.7
    Process.kill("CONT", recorder)
    assert_equal 0, finish(recorder)
    assert_equal 1_500_000, totals["Object#step"]
    assert_nothing_lost
  end

  def test_dropped_calls_are_counted_and_the_stack_is_found_again
    source = "def step; end; def inner; end; def outer; puts; STDOUT.flush; STDIN.gets; n = 0; " \
             "(step; n += 1) while n < 1_000_000; puts; STDOUT.flush; STDIN.gets; " \
             "5.times { inner }; end; outer"
    recorder, _, output, go = start_traced(source, "--on-full", "drop", "--only", "Object#*")
    Process.kill("STOP", recorder)
    go.puts
    Timeout.timeout(60) { output.gets }
    Process.kill("CONT", recorder)
    wait_until("it is written") { tool("rt-analyze", "info", "app.rtf").out.include?("trace_ring_full") }
    go.puts
    assert_equal 0, finish(recorder)
    assert_in_delta 2_000_000, (2 * totals["Object#step"]) + info["lost"]["trace_ring_full"], 1
    assert_equal 5, count_of(/\AObject#outer;(Integer#times;)?Object#inner\z/)
    assert_operator totals(profile: "calls")["[lost]"], :>, 0
  end

  def test_a_command_carries_on_when_the_recorder_dies
    source = "def step; end; puts $$; STDOUT.flush; STDIN.gets; n = 0; (step; n += 1) while n < 2_000_000; " \
             "Process.wait(fork { step }); puts system('#{RUBY}', '-e1')"
    recorder, _, output, go = start_traced(source)
    Process.kill("KILL", recorder)
    go.puts
    assert_equal "true\n", Timeout.timeout(60) { output.read }
  end

  def test_a_target_that_scribbles_on_its_ring_ends_only_its_own_trace
    3.times do |seed|
      result = record!("--trace", "calls,gc,gvl,alloc,retained", "--", *script(<<~RUBY))
        start = File.read("/proc/self/maps")[/^\\h+(?=.*rtrace-channel)/].hex
        random = Random.new(#{seed})
        recorder = Process.ppid
        Process.kill("STOP", recorder)
        300.times { [Object.new].map(&:to_s) }
        File.open("/proc/self/mem", "r+b") { |memory| 4000.times { memory.pwrite(random.bytes(2), start + 4096 + random.rand(1 << 20)) } }
        Process.kill("CONT", recorder)
        puts "alive"
      RUBY
      assert_equal "alive\n", result.out
      assert_told(/made no sense/)
      tool!("rt-analyze", "verify", "app.rtf")
    end
  end

  def test_only_max_depth_and_min_duration
    trace("calls", "mixed", "--only", "Known#cat*", "--only", "Known#naps", "--only", "Nothing#*")
    assert_equal({ "Known#naps" => 3, "Known#catches" => 1, "Known#catches;Known#leaf" => 1 },
                 counts.reject { |stack, _| stack.match?(/throws|map/) })
    assert_told(/no traced method matched --only 'Nothing#\*'/)

    trace("calls", "mixed", "--only", "Object#mixed", "--max-depth", 3)
    assert_equal [1, 2], counts.values_at("Object#mixed;Known#fib", "Object#mixed;Known#fib;Known#fib")
    assert_equal 3, counts.keys.map { |stack| stack.count(";") + 1 }.max

    trace("calls,c-calls", "mixed", "--only", "Known#*", "--min-duration", "25ms")
    assert_equal({ "Known#naps" => 3, "Known#naps;Kernel#sleep" => 3 },
                 counts.select { |stack, _| stack.include?("naps") })
    assert_operator counts.values.sum, :<, 20
    assert_operator totals(profile: "calls")["Kernel#sleep"], :>=, 0.065 * SECOND
  end

  def test_calls_and_samples_share_a_clock_and_a_thread
    result = record!("--trace", "calls", "-r", 499, "--", *script(<<~RUBY))
      def nap; sleep 0.2; end
      sleep 0.05
      start = wall_clock
      nap
      report(start: start, finish: wall_clock)
    RUBY
    start, finish = JSON.parse(result.out).values_at("start", "finish")
    capture = CaptureReader.read(path("app.rtf"))
    calls = capture.events(:call, :return)
    index = calls.index { |event| event.kind == :call && event[:method].name == "Object#nap" }
    times = calls[index, 2].map { |event| (event.time + capture.runs[0].monotonic_origin).fdiv(SECOND) }
    assert_operator times[0], :>=, start - 5e-6
    assert_operator times[1], :<=, finish + 5e-6
    assert_operator times[1] - times[0], :>=, 0.2
    assert_equal 1, capture.threads.size
    assert_in_delta times[1] - times[0],
                    seconds_in(folded("app.rtf", "--profile", "wall"), "Object#nap"), 0.05
  end

  def test_raises_have_their_class_and_stack
    trace("raise", "unwinding", "--only", "Known#*")
    raises = events(:raise)
    assert_equal ["Known::Failure"] * 20, (raises.map { |event| event[:class] })
    line = File.readlines(fixture("traced")).index { |text| text.include?("raise Failure") } + 1
    assert_equal [["Known#fails", line]],
                 raises.map { |event| [event.stack.last.name, event.stack.last.line] }.uniq
  end

  def test_bad_options_name_the_cure
    cures = { %w[--trace call] => /no 'call'; expected some of calls,/, %w[--on-full no] => /wait or drop/,
              %w[--trace gc --max-depth 3] => /add --trace calls/, %w[--only X] => /add --trace calls/,
              %w[--trace calls --alloc-every 5] => /add --trace alloc/,
              %w[--trace alloc --alloc-every 0] => /from 1 to/ }
    cures.each do |options, cure|
      result = record(*options, "--", "true")
      assert_equal 125, result.status
      assert_match cure, result.err
    end
  end

  def test_a_ruby_that_does_not_load_the_agent_is_reported
    record!("--trace", "calls", "--", RUBY, "--disable-gems", "--disable-rubyopt", "-e", "sleep 0.3")
    assert_told(/nothing was traced in process \d+.*RUBYOPT/)
  end

  def test_limits_of_the_commands_own_do_not_kill_it
    source = "Process.setrlimit(:FSIZE, 1 << 20); def step; end; p Process.wait2(fork { step })[1].success?"
    assert_equal "true\n", trace_source("calls", source).out
    assert_told(/went on without the agent.*file size limit/)

    memfd_create = "319"
    filter = [program("with_filter"), "kill", memfd_create]
    result = record!("--trace", "calls", "--", *filter, *script("sleep 0.3"))
    assert_match(/nothing was traced.*--trust-seccomp/, result.err)
  end

  private

  # The stacks of Known's methods alone, without their class.
  def known_counts(*selection)
    stacks = folded("app.rtf", "--profile", "call-count", *selection)
    stacks.each_with_object(Hash.new(0)) do |(stack, count), sums|
      sums[stack.grep(/\AKnown#/).join(";").gsub("Known#", "")] += count if stack.last.start_with?("Known#")
    end
  end

  def own_totals(*selection)
    totals(*selection).select { |name, count| count.positive? && name.match?(/\AKnown#|spawned|replaced/) }
  end
end
