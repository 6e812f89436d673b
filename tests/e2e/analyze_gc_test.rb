# frozen_string_literal: true

require "offline_test"

# rt-analyze gc.
class AnalyzeGcTest < OfflineTest
  # Tracing begins in the middle of a cycle, and three more start.
  def gc_capture
    capture do
      parse = [at("<main>", "app.rb", 9), at("Cart#parse", "cart.rb", 4), c_method("Array#map"),
               c_method("Integer#to_s")]
      gc(0, 1, parse, first: false, sweep: 1)
      gc(10, 14, parse, mark: 3)
      gc(20, 30, parse, major: true, mark: 10, reason: "newobj, oldgen")
      thread(101)
      gc(40, 42, ["Worker#run"], major: true, first: false, sweep: 2, reason: "newobj, oldgen")
      flush(50)
      rename(101, "worker")
      gc(60, 63, [], reason: "malloc")
      finish(100)
    end
  end

  def test_cycles_are_counted_apart_from_pauses
    report = analyze("gc", gc_capture)
    assert_equal [true, 3, 1, 5], report.values_at("traced", "count", "major_count", "pauses")
    assert_equal [20, 13, 3, 3, 10, 10].map { |time| time * MS },
                 report.values_at(*%w[pause mark sweep p50 p99 longest].map { |key| "#{key}_ns" })
    assert_equal [["newobj, oldgen", 1, 2, 12 * MS], ["newobj", 1, 2, 5 * MS], ["malloc", 1, 1, 3 * MS]],
                 pluck(report["reasons"], "reason", "count", "pauses", "pause_ns")
    assert_equal [["Cart#parse", "cart.rb", 4, "Integer#to_s", 15 * MS], ["[unknown]", "", 0, "", 3 * MS],
                  ["Worker#run", "app.rb", 1, "", 2 * MS]],
                 pluck(report["causes"], "name", "file", "line", "in", "pause_ns")
    text = tool!("rt-analyze", "gc", "app.rtf").out
    assert_match(/\ACollections:  3 \(1 major\)$/, text)
    assert_match(/^15.0 ms  75.0% +3 +2 +1  Cart#parse \(cart.rb:4\), in Integer#to_s$/, text)
  end

  def test_selections_take_whole_pauses
    gc_capture
    { %w[--thread worker] => 5, %w[--until 25ms] => 15, %w[--since 25ms] => 5, %w[--focus main] => 15,
      %w[--ignore Cart --pid 100] => 5 }.each do |selection, time|
      assert_equal time * MS, analyze("gc", "app.rtf", *selection)["pause_ns"], selection
    end
    assert_match(/no pause matches/, tool!("rt-analyze", "gc", "app.rtf", "--focus", "none").err)
  end

  def test_nothing_happened_is_not_nobody_looked
    need File.executable?(program("rt-record")), "rt-record"
    tool!("rt-record", "-o", "app.rtf", "-r", 0, "--trace=raise,gc", "--", "ruby", "--disable-gems", "-e",
          "1")
    assert analyze("gc", "app.rtf")["traced"]
    assert_equal ["raise", 0], analyze("top", "app.rtf", "--profile", "raise").values_at("profile", "total")
    assert_fails(/--trace alloc/, "rt-analyze", "top", "app.rtf", "--profile", "alloc")
  end

  def test_it_says_when_gc_was_not_traced
    assert_match(/GC wasn't traced.*--trace gc/, tool!("rt-analyze", "gc", shop_capture).out)
    assert_equal [false, 0], analyze("gc", "app.rtf").values_at("traced", "count")
  end

  def test_probes_trace_gc_only_if_they_name_all_four_edges
    { "--probe 'usdt:ruby:gc__*'" => true, "'--probe=usdt:libruby:*:*'" => true,
      "--probe 'usdt:ruby:gc__mark*' --probe 'usdt:ruby:gc__sweep*'" => true,
      "--probe 'usdt:ruby:gc__mark*'" => false, "--probe 'usdt:python:gc__*'" => false,
      "--probe 'uprobe:ruby:gc__*'" => false }.each do |options, traced|
      capture(options: options) { finish(10) }
      assert_match(traced ? /No GC pauses/ : /wasn't traced/, tool!("rt-analyze", "gc", "app.rtf").out,
                   options)
    end
  end
end
