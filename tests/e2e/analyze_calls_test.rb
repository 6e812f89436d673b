# frozen_string_literal: true

require "offline_test"

# The profiles of traced calls, and the repair of calls that don't balance.
class AnalyzeCallsTest < OfflineTest
  def test_calls_are_the_default_and_each_fiber_has_its_own_stack
    assert_equal({ "main" => 30, "main;fib" => 20, "main;fib;fib" => 10, "main;fib;fib;[gc]" => 5,
                   "main;Enumerator#next" => 15, "evens" => 8, "odds" => 12 }, stacks_in_ms(calls_capture))
    assert_equal ["calls", 100 * MS, 9], analyze("top", "calls.rtf").values_at("profile", "total", "count")
    assert_equal [30 * MS, 35 * MS], top("calls.rtf")["fib"]
  end

  def test_call_count
    assert_equal ["count", 9],
                 analyze("top", calls_capture, "--profile", "call-count").values_at("unit", "total")
    counts = top("calls.rtf", "--profile", "call-count")
    assert_equal [[3, 3], [1, 2], [1, 7]], counts.values_at("fib", "outer", "main")
    assert_equal({ %w[main outer] => 1, %w[main outer inner] => 1 },
                 folded("calls.rtf", "--profile", "call-count", "--since", "50ms", "--until", "55ms"))
  end

  def test_a_window_clips_calls
    assert_equal({ "main;fib;fib;[gc]" => 3, "main;fib;fib" => 5, "main;fib" => 5 },
                 stacks_in_ms(calls_capture, "--since", "22ms", "--until", "35ms"))
  end

  def test_samples_and_calls_side_by_side
    capture do
      sample(0, 10, ["sampled"])
      flush(10)
      call(10, 13, "traced")
      sample(10, 20, ["sampled"])
      finish(20)
    end
    assert_equal({ "traced" => 3 }, stacks_in_ms("app.rtf"))
    assert_equal({ "sampled" => 20 }, stacks_in_ms("app.rtf", "--profile", "cpu"))
  end

  def test_waits_and_pauses_are_leaves_of_calls_only
    capture(period: 0, epoch: 10) do
      gc(0, 2)
      call(2, 30, "main") do
        state(4, :blocked)
        state(7, :gvl_wait)
        flush(10)
        state(15, :cpu)
        state(20, :gvl_wait)
        state(21, :unknown)
      end
      finish(30)
    end
    assert_equal({ "main" => 19, "main;[gvl wait]" => 9 }, stacks_in_ms("app.rtf"))
    assert_equal [5, 2, 9, 3].map { |time| time * MS },
                 analyze("threads",
                         "app.rtf")["threads"][0].values_at(*%w[cpu_ns gc_ns gvl_wait_ns blocked_ns])
  end

  def test_a_pause_in_the_recording_is_not_a_trace_of_calls
    capture do
      sample(0, 10, ["work"])
      open_calls(10, [])
      finish(20)
    end
    assert_equal({ "work" => 10 }, stacks_in_ms("app.rtf"))
  end

  def test_cpu_needs_samples
    capture(period: 0) do
      call(0, 1, "a")
      finish(1)
    end
    assert_fails(/needs samples/, "rt-analyze", "top", "app.rtf", "--profile", "cpu")
  end

  def test_unmatched_returns_and_stated_stacks
    capture(period: 0) do
      leave(5)
      open_calls(10, %w[main loop])
      call(12, 15, "work")
      leave(20)
      enter(22, "overflow")
      enter(23, "overflow")
      open_calls(30, %w[main])
      finish(40)
    end
    assert_equal({ "main;loop" => 7, "main;loop;work" => 3, "main" => 12, "main;overflow" => 1,
                   "main;overflow;overflow" => 7 }, stacks_in_ms("app.rtf"))
    assert_equal 3, analyze("top", "app.rtf", "--profile", "call-count")["total"]
  end

  def test_calls_end_with_their_thread_or_process
    capture(period: 0) do
      enter(0, "thread ends")
      thread_exit(10)
      thread(101)
      enter(0, "process ends")
      process_exit(25, 0)
      process(200)
      thread(200)
      enter(0, "recording ends")
      finish(40)
    end
    assert_equal({ "thread ends" => 10, "process ends" => 25, "recording ends" => 40 },
                 stacks_in_ms("app.rtf"))
  end

  def test_epochs_change_nothing
    capture(period: 0, epoch: 10) do
      enter(0, "main")
      fiber(5, 3)
      enter(5, "body")
      flush(10)
      flush(20)
      gc(18, 22)
      fiber(25, 0)
      flush(30)
      leave(35)
      finish(40)
    end
    assert_equal({ "main" => 15, "body" => 16, "body;[gc]" => 4 }, stacks_in_ms("app.rtf"))
    info = analyze("info", "app.rtf")
    assert_equal [4, 2, 1, 2, 0],
                 [info["epochs"], *info["events"].values_at("call", "return", "fiber", "call_stack")]
  end

  def test_open_calls_are_unknown_after_a_loss
    capture(period: 0) do
      enter(0, "main")
      fiber(4, 2)
      enter(4, "body")
      lost(10, 7, "the ring was full", thread: 1)
      leave(11)
      call(12, 15, "work")
      open_calls(20, %w[body], fiber: 2)
      fiber(26, 0)
      finish(30)
    end
    assert_equal({ "main" => 4, "body" => 12, "[lost]" => 11, "[lost];work" => 3 }, stacks_in_ms("app.rtf"))
    assert_match(/warning: 7 events were lost while recording: the ring was full/,
                 tool!("rt-analyze", "top", "app.rtf").err)
  end

  def test_open_calls_are_unknown_from_a_gap_to_the_next_epoch
    capture(period: 0, epoch: 30) do
      enter(0, "main")
      call(1, 2, "work")
      fiber(8, 5)
      thread(101)
      enter(0, "ends in the gap")
      thread(102)
      enter(0, "returns in the gap")
      flush(10)
      leave(15)
      on(2)
      thread_exit(15)
      on(1)
      fiber(15, 0)
      flush(20)
      call(22, 25, "work")
      flush(30)
      call(32, 34, "work")
      on(3)
      call(36, 37, "later")
      finish(40)
    end
    damage_chunk("app.rtf", 1)
    assert_equal({ "main" => 15, "main;work" => 3, "[lost]" => 17, "[lost];work" => 3,
                   "ends in the gap" => 10, "returns in the gap" => 10, "later" => 1 },
                 stacks_in_ms("app.rtf"))
  end

  # Each epoch has 20,000 stacks that no other has, while two fibers keep their calls open throughout.
  def test_top_needs_no_memory_for_stacks_that_are_over
    capture(period: 0, epoch: 1) do
      enter(0, "main")
      fiber(0, 1)
      enter(0, "body")
      40.times do |time|
        fiber(time, time % 2)
        enter(time, "root #{time}")
        nest(time, 20_000, "again")
        open_calls(time + 1, [time.even? ? "main" : "body"], fiber: time % 2)
        flush(time + 1)
      end
      finish(40)
    end
    assert_fails(/memory budget/, "rt-analyze", "tree", "app.rtf", "--max-memory", "16M")
    costs = top("app.rtf", "--max-memory", "16M")
    assert_equal [[40 * MS, 40 * MS], [0, 20 * MS], [0, 20 * MS], [0, MS]],
                 costs.values_at("again", "main", "body", "root 7")
    counts = top("app.rtf", "--profile", "call-count", "--focus", "body")
    assert_equal [[400_000, 400_000], [1, 400_021], nil], counts.values_at("again", "body", "main")
  end

  # The model charges each millisecond to the stack of the fiber that runs in it.
  def test_random_calls_match_a_model
    5.times do |seed|
      random = Random.new(seed)
      expected = Hash.new(0)
      capture(period: 0, epoch: 100) do
        fibers = Hash.new { |all, id| all[id] = [] }
        stack = fibers[0]
        600.times do |time|
          flush(time) if (time % 50).zero?
          random.rand(3).times do
            case random.rand(9)
            when 0..3 then enter(time, stack.push(%w[a b c].sample(random: random)).last)
            when 4..7 then leave(time).tap { stack.pop }
            else fiber(time, random.rand(3).tap { |id| stack = fibers[id] })
            end
          end
          expected[stack.join(";")] += 1 if stack.any? && (123...456).cover?(time) && stack.include?("b")
        end
        finish(600)
      end
      selection = %w[--since 123ms --until 456ms --focus b]
      assert_equal expected, stacks_in_ms("app.rtf", *selection), "seed #{seed}"
      assert_equal expected, stacks_on_timeline(convert("chrome", "app.rtf", *selection)), "seed #{seed}"
    end
  end

  def random_events(seed)
    random = Random.new(seed)
    capture(period: seed % 3, epoch: 100) do
      threads = Array.new(3) { |index| thread(100 + index) }
      1.upto(300) do |time|
        flush(time) if (time % 40).zero?
        on(threads.sample(random: random))
        stack = Array.new(random.rand(4)) { %w[a b c].sample(random: random) }
        case random.rand(17)
        when 0..3 then enter(time, stack.last || "d")
        when 4..6 then leave(time)
        when 7 then fiber(time, random.rand(3))
        when 8 then open_calls(time, stack, fiber: random.rand(3))
        when 9 then gc([time - random.rand(9), 0].max, time, stack)
        when 10 then state(time, CaptureScript::STATES.sample(random: random))
        when 11 then lost(time, 1, "lost", thread: threads.first)
        when 12 then span_begin(time, random.rand(3), "span")
        when 13 then span_end(time, random.rand(3), unfinished: stack.empty?)
        when 14 then stack.empty? ? state(time, :unknown) : raised(time, "Error", stack)
        else sample(time - 1, time, stack, state: CaptureScript::STATES.sample(random: random))
        end
      end
      finish(300)
    end
    damage_chunk("app.rtf", random.rand(7)) if seed.odd?
  end

  def test_any_mix_of_events_gives_one_answer
    8.times do |seed|
      random_events(seed)
      span = analyze("spans", "app.rtf")["spans"].first
      assert_includes 0..span["total_ns"], span["unknown_ns"]
      assert_equal span["gvl_wait_ns"], pluck(span["gvl_holders"], "wait_ns").sum + span["unknown_holder_ns"]
      %w[calls wall].each do |profile|
        arguments = ["app.rtf", "--profile", profile, "--ignore", "d"]
        stacks = stacks_in_ms(*arguments)
        assert_equal stacks, stacks_on_timeline(convert("chrome", *arguments)), "seed #{seed}"
        assert_equal stacks.values.sum * MS, analyze("top", *arguments)["total"]
        assert_includes 1..900, stacks.values.sum
        parts = [%w[--until 170ms], %w[--since 170ms]].map { |part| stacks_in_ms(*arguments, *part) }
        assert_equal stacks, (parts.first.merge(parts.last) { |_, early, late| early + late }), "seed #{seed}"
      end
    end
  end

  def stacks_on_timeline(file)
    values = Hash.new(0)
    slices = JSON.parse(File.read(file))["traceEvents"].select { |event| event["cat"] == "stack" }
    slices.group_by { |slice| slice["tid"] }.each_value do |track|
      open = []
      track.each do |slice|
        open.pop while open.any? && open.last["ts"] + open.last["dur"] <= slice["ts"]
        values[open.map { |frame| frame["name"] }.join(";")] -= slice["dur"] / 1000 if open.any?
        values[open.push(slice).map { |frame| frame["name"] }.join(";")] += slice["dur"] / 1000
      end
    end
    values.reject { |_, value| value.zero? }
  end
end
