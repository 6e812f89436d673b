# frozen_string_literal: true

require "offline_test"
require "zlib"

# What the converters make of spans, marks, logs, exceptions and counters.
class ConvertTraceTest < OfflineTest
  def chrome(*arguments)
    JSON.parse(File.read(convert("chrome", *arguments)))
  end

  def events(category, *arguments)
    chrome(*arguments)["traceEvents"].select { |event| event["cat"] == category }
  end

  def test_moments_keep_their_text_and_values
    found = chrome(traced_capture)["traceEvents"].select { |event| %w[I C].include?(event["ph"]) }
    values = [0.1, 1.0 / 3, -1e300, "NaN", "Infinity", "-Infinity"]
    expected = [["mark", 'warm\x1B', 2001, {}],
                ["log", "two\nlines </script> \\xFF #{'long' * 20}", 3001, {}],
                ["raise", "KeyError", 4001, { "in" => "Cart#total" }]]
    assert_equal expected + values.map { |value| ["counter", "queue", 5001, { "value" => value }] },
                 pluck(found, "cat", "name", "ts", "args")
    assert_equal %w[I I I C C C I I I], pluck(found, "ph")
  end

  def test_a_window_clips_spans_and_selects_moments
    assert_equal [["GET /cart", 7001, 1000], ["late [unfinished]", 9001, 1000], ["other fiber", 7001, 2000]],
                 pluck(events("span", traced_capture, "--since", "7ms"), "name", "ts", "dur")
    sizes = %w[mark log raise].map { |kind| events(kind, "traced.rtf", *%w[--since 3ms --until 4ms]).size }
    assert_equal [0, 1, 0], sizes
  end

  def test_the_frequent_are_thinned_and_merged_but_the_rare_stay
    capture(period: 0) do
      frames(%w[a])
      many_calls(0, 600_000, Rational(1, 100), 1)
      gc(20_000, 20_000 + Rational(1, 1000))
      gc(20_000 + Rational(2, 1000), 20_000 + Rational(3, 1000))
      100_001.times { |index| counter(20_001, "busy", index) }
      3.times { counter(20_002, "rare", 1) }
      finish(30_000)
    end
    result = tool!("rt-convert", "app.rtf", "--to", "chrome", "-o", "-")
    assert_match(/merged 600,000 slices.*; left out 50,000 of the most frequent.*--full/, result.err)
    assert_includes result.out, "left out 50,000"
    assert_equal [50_001, 3, 2], (['"busy"', '"rare"', '"cat":"gc"'].map do |text|
                                    result.out.scan(text).size
                                  end)
    assert_equal 100_001,
                 tool!("rt-convert", "app.rtf", "--to", "chrome", "-o", "-", "--full", "--since",
                       20).out.scan('"busy"').size
  end

  def test_a_stack_overflow_is_not_the_square_of_its_depth
    capture(period: 0) do
      enter(0, "main")
      nest(0, 9999, "again")
      call(0, 1, "leaf")
      finish(1)
    end
    stacks = folded("app.rtf", "--profile", "call-count")
    assert_equal [1010, 10_001], [stacks.size, stacks.values.sum]
    assert_equal 1, stacks[["main", *["again"] * 999, "[merged]", *["again"] * 7, "leaf"]]
    assert_equal [10_001], folded("app.rtf", "--full").keys.map(&:size)
    [%w[pprof], %w[speedscope], %w[flamegraph --reverse]].each do |format|
      result = tool!("rt-convert", "app.rtf", "--profile", "call-count", "-o", "-", "--to", *format,
                     binmode: true)
      assert_match(/note: merged the middle of 8,993 stacks/, result.err)
      assert_includes format == %w[pprof] ? Zlib.gunzip(result.out) : result.out, "merged the middle"
    end
  end

  def test_an_import_without_a_pid_is_shown_without_one
    File.write(path("old.folded"), "main;work 7\n")
    assert_includes File.read(convert("chrome", "old.folded")), '"process_name","args":{"name":"old.folded"}'
  end

  def test_spans_that_all_cross_each_other
    capture(period: 0) do
      1100.times { |id| span_begin(id, id, "fiber") }
      1100.times { |id| span_end(2000 + id, id) }
      finish(4000)
    end
    assert_match(/left out 100 spans/, tool!("rt-convert", "app.rtf", "--to", "chrome").err)
    spans = events("span", "app.rtf")
    assert_equal [1000, [2_000_000]], [pluck(spans, "tid").uniq.size, pluck(spans, "dur").uniq]
  end
end
