# frozen_string_literal: true

require "offline_test"

# rt-analyze spans.
class AnalyzeSpansTest < OfflineTest
  PARTS = %w[cpu gc gvl_wait blocked runnable unknown].freeze

  def spans(*arguments)
    analyze("spans", *arguments, "-n", 0)["spans"].to_h { |span| [span["name"], span] }
  end

  # The parts that aren't 0, in milliseconds.
  def split(span)
    PARTS.to_h { |part| [part, Rational(span["#{part}_ns"], MS)] }.reject { |_, time| time.zero? }
  end

  def holders(span)
    span["gvl_holders"].map { |holder| [holder["name"], holder["thread"]["tid"], holder["wait_ns"] / MS] }
  end

  def test_exact_states_and_the_holder_in_the_same_process
    capture do
      thread(100, "request")
      state(0, :cpu)
      span(10, 290, "checkout") do
        state(11, :blocked)
        state(16, :gvl_wait)
        state(290, :cpu)
      end
      sample(0, 300, ["too coarse"], state: :blocked)
      thread(101, "hog")
      state(0, :gvl_wait)
      state(11, :cpu)
      state(290, :gvl_wait)
      sample(11, 216, ["Hog#run", c_method("Kernel#loop"), "Hog#fib", "Hog#fib", c_method("Integer#+")])
      sample(216, 280, ["Hog#run"])
      thread(102, "without the GVL")
      state(0, :blocked)
      sample(0, 300, ["Zlib#deflate"])
      process(200)
      thread(200)
      state(0, :cpu)
      sample(0, 300, ["elsewhere"])
      finish(300)
    end
    assert_equal <<~TEXT, tool!("rt-analyze", "spans", "app.rtf").out
      checkout: 1 span, p50 280 ms, p99 280 ms, longest 280 ms, 280 ms in all
        280 ms = 1 CPU + 5 blocked + 274 waiting for the GVL  (traced)
        while it waited, the GVL's holder ran:
           73.0%  Hog#fib, under Hog#run, on hog (tid 101)
           23.4%  Hog#run, on hog (tid 101)
            3.6%  [unknown], on hog (tid 101)
    TEXT
    span = spans("app.rtf", "--thread", "request")["checkout"]
    assert_equal [["Hog#fib", 101, 200], ["Hog#run", 101, 64], ["[unknown]", 101, 10]], holders(span)
    assert_equal %w[Hog#run Kernel#loop Hog#fib Hog#fib Integer#+], span["gvl_holders"][0]["stack"]
    assert_equal ["events", 0], span.values_at("source", "unknown_holder_ns")
  end

  def test_samples_that_come_later_and_pauses_that_overrule_them
    capture do
      span(5, 95, "work") { gc(12, 15) }
      flush(100)
      sample(0, 10, ["a"])
      sample(10, 20, ["a"], state: :gc)
      sample(20, 30, ["a"], state: :runnable)
      sample(30, 80, ["a"], state: :gvl_wait)
      thread(101)
      sample(30, 60, ["hog"])
      thread(102)
      sample(50, 70, ["rival"])
      finish(200)
    end
    span = spans("app.rtf")["work"]
    assert_equal({ "cpu" => 12, "gc" => 3, "runnable" => 10, "gvl_wait" => 50, "unknown" => 15 }, split(span))
    assert_equal [["hog", 101, 20], ["rival", 102, 10]], holders(span)
    assert_equal ["samples", 20 * MS], span.values_at("source", "unknown_holder_ns")
    assert_includes tool!("rt-analyze", "spans", "app.rtf").out,
                    "90.0 ms = 12.0 CPU + 3.0 GC + 10.0 runnable + " \
                    "50.0 waiting for the GVL + 15.0 unknown  (from samples)"
  end

  def test_it_says_where_samples_had_to_do
    capture do
      span(0, 20, "short")
      span(20, 100, "mixed") { state(40, :cpu) }
      span(100, 200, "preempted")
      sample(0, 150, ["a"])
      sample(150, 200, ["a"], state: :runnable)
      finish(200)
    end
    assert_equal ["traced; runnable from samples", "75.0% traced, the rest from samples",
                  "a rough guess, from samples 10.0 ms apart"],
                 tool!("rt-analyze", "spans", "app.rtf").out.scan(/\((.*)\)$/).flatten
    assert_equal({ "cpu" => 50, "runnable" => 50 }, split(spans("app.rtf")["preempted"]))
  end

  def test_the_printed_parts_add_up
    capture(period: 0) do
      span(0, 100, "thirds") do
        %i[cpu blocked gvl_wait].each_with_index do |name, index|
          state(Rational(100 * index, 3), name)
        end
      end
      finish(100)
    end
    assert_equal [33, 33, 34], tool!("rt-analyze", "spans", "app.rtf").out[/=.*/].scan(/\d+/).map(&:to_i).sort
  end

  def test_crossed_renamed_unfinished_and_unmatched_spans
    capture(period: 0, epoch: 10) do
      span_end(0, 9)
      state(0, :cpu)
      span_begin(1, 1, "GET /users/7")
      span_begin(3, 2, "query")
      state(4, :blocked)
      flush(10)
      span_end(12, 1, name: "GET /users/:id")
      span_begin(13, 1, "query")
      state(15, :unknown)
      span_end(17, 2)
      span_end(18, 1, unfinished: true)
      span_begin(20, 1, "query")
      finish(30)
    end
    found = spans("app.rtf")
    assert_equal({ "GET /users/:id" => { "cpu" => 3, "blocked" => 8 },
                   "query" => { "cpu" => 1, "blocked" => 11, "unknown" => 2 } },
                 found.transform_values { |span| split(span) })
    assert_equal [1, 2, 15 * MS], found["query"].values_at("count", "unfinished", "unfinished_ns")
    assert_match(/left out 1 span/, tool!("rt-analyze", "spans", "app.rtf").err)
    assert_equal 4, analyze("info", "app.rtf")["events"]["span_begin"]

    bytes = File.binread(path("app.rtf"))
    File.binwrite(path("tail.rtf"), bytes[chunk_starts(bytes).last..])
    assert_equal({ "blocked" => 2, "unknown" => 9 }, split(spans("tail.rtf")["GET /users/:id"]))
  end

  def test_spans_as_a_profile
    assert_equal({ "GET /cart" => 4, "GET /cart;query" => 3, "other fiber" => 4, "late [unfinished]" => 1 },
                 stacks_in_ms(traced_capture, "--profile", "spans"))
    assert_equal({ "GET /cart" => 4, "GET /cart;query" => 2 },
                 stacks_in_ms("traced.rtf", *%w[--profile spans --since 2ms --focus GET --thread main]))
    assert_match(/\ATime in spans: 12.0 ms in 4 spans$/,
                 tool!("rt-analyze", "tree", "traced.rtf", "--profile", "spans").out)
  end

  def test_percentiles_and_selections
    capture(period: 0) do
      (1..100).to_a.shuffle(random: Random.new(1)).each_with_index do |length, index|
        span(100 * index, (100 * index) + length, "a")
      end
      thread(101)
      span(0, 500, "b")
      finish(10_000)
    end
    assert_equal [100, 5050 * MS, 50 * MS, 99 * MS, 100 * MS, "none"],
                 spans("app.rtf")["a"].values_at("count", "total_ns", "p50_ns", "p99_ns", "longest_ns",
                                                 "source")
    { %w[--thread 101] => { "b" => 1 }, %w[--ignore b] => { "a" => 100 }, %w[--focus b] => { "b" => 1 },
      %w[--since 1ms --until 250ms] => { "a" => 2 },
      %w[app.rtf] => { "a" => 200, "b" => 2 } }.each do |selection, counts|
      assert_equal counts, spans("app.rtf", *selection).transform_values { |span| span["count"] }, selection
    end
    assert_equal 1, analyze("spans", "app.rtf", "-n", 1)["omitted_names"]
    assert_match(/no span matches/, tool!("rt-analyze", "spans", "app.rtf", "--focus", "c").err)
    assert_match(/No spans.*Rtrace.span/, tool!("rt-analyze", "spans", shop_capture).out)
  end

  # Three threads pass the GVL around. The model looks at each millisecond on its own.
  def random_threads(seed)
    random = Random.new(seed)
    expected = Hash.new(0)
    capture(epoch: 100) do
      threads = Array.new(3) { |index| thread(100 + index) }
      open = threads.map { {} }
      400.times do |time|
        flush(time) if (time % 50).zero?
        holder = random.rand(4)
        threads.each_with_index do |key, index|
          on(key)
          now = index == holder ? :cpu : %i[gvl_wait blocked].sample(random: random)
          state(time, now) if seed.even?
          sample(time, time + 1, ["code #{time % 3}"], state: now)
          id = random.rand(12)
          if open[index].key?(id)
            span_end(time, id)
            open[index].delete(id).each { |part| expected[["span #{id % 2}", part]] += 1 }
          elsif id < 4
            span_begin(time, id, "span #{id % 2}")
            open[index][id] = []
          end
          parts = now == :gvl_wait && holder < 3 ? [now.to_s, "code #{time % 3}"] : [now.to_s]
          open[index].each_value { |list| list.concat(parts) }
        end
      end
      finish(400)
    end
    expected
  end

  def test_random_threads_match_a_model
    4.times do |seed|
      expected = random_threads(seed)
      found = spans("app.rtf").flat_map do |name, span|
        (split(span).to_a + holders(span)).map { |part| [[name, part.first], part.last] }
      end
      assert_equal expected, found.to_h, "seed #{seed}"
    end
  end

  # Every span has a name of its own, and waits for half of its time. Samples come a chunk late.
  def test_memory_is_bounded_however_many_spans_and_names
    capture do
      threads = [thread(100), thread(101)]
      120.times do |second|
        start = second * 2000
        on(threads[0])
        start.step(start + 1999, 2) { |time| span(time, time + 2, "request #{time}") }
        if second.positive?
          sample(start - 2000, start - 1000, ["a"], state: :gvl_wait)
          on(threads[1])
          sample(start - 2000, start - 1000, ["hog"])
        end
        flush(start + 2000)
      end
      finish(240_000)
    end
    found = spans("app.rtf", "--max-memory", "24M")
    assert_equal [10_001, 110_000], [found.size, found["[other spans]"]["count"]]
    assert_equal [["hog", 101, 109_000]], holders(found["[other spans]"])
    assert_equal ["request 239998"], spans("app.rtf", "--focus", "239998", "--max-memory", "8M").keys
  end
end
