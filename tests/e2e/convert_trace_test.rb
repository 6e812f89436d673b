# frozen_string_literal: true

require "offline_test"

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
    assert_equal [["mark", 'warm\x1B', 2001, {}], ["log", "two\nlines </script> \\xFF #{'long' * 20}", 3001, {}],
                  ["raise", "KeyError", 4001, { "in" => "Cart#total" }],
                  *[0.1, 1.0 / 3, -1e300, "NaN", "Infinity", "-Infinity"].map do |value|
                    ["counter", "queue", 5001, { "value" => value }]
                  end],
                 pluck(found, "cat", "name", "ts", "args")
    assert_equal %w[I I I C C C I I I], pluck(found, "ph")
    assert_equal %w[log],
                 chrome("traced.rtf", "--since", "3ms", "--until", "4ms")["traceEvents"].select do |event|
      event["ph"] == "I"
    end.map do |event|
      event["cat"]
    end
  end

  def test_a_window_clips_spans
    assert_equal [["GET /cart", 1, 1000], ["late [unfinished]", 2001, 1000], ["other fiber", 1, 2000]],
                 pluck(events("span", traced_capture, "--since", "7ms", "--until", "10ms"), "name", "ts",
                       "dur").map { |name, start, length|
                   [name, start - 7000, length]
                 }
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
