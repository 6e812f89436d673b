# frozen_string_literal: true

require "diff_test_case"

# rt-analyze diff on the runs of a busy machine.
class DiffNoiseTest < DiffTestCase
  QUIET = [1, 1.05, 1, 1.1, 1].freeze
  BUSY = [1.6, 1, 1.7, 1.5, 1.6].freeze

  def querying(name, costs)
    join(name, costs.map.with_index { |cost, index| timed("#{index}-#{name}", SHOP.merge("query" => cost)) })
  end

  def runs(name, speeds)
    join(name, speeds.map.with_index { |speed, index| timed("#{index}-#{name}", scaled(SHOP, speed)) })
  end

  def query(json)
    json["functions"].find { |function| function["name"] == "query" }
  end

  def test_one_accident_in_five_runs_neither_hides_a_regression_nor_makes_one
    querying("odd.rtf", [500, 500, 1200, 500, 500])
    found = query(compare("regression", "odd.rtf", querying("slower.rtf", [650] * 5)))
    assert_equal [640 * MS, 500 * MS], found.values_at("base", "base_compared")
    assert_in_delta 0.3, found["change"], 1e-6
    assert_in_delta 0, query(compare("pass", querying("even.rtf", [500] * 5), "odd.rtf"))["change"], 1e-6
  end

  def test_ordinary_noise_and_frequent_slowness_are_kept
    querying("base.rtf", [500] * 5)
    { [500, 500, 600, 500, 500] => 520, [500, 1000, 500, 1000, 500] => 700 }.each do |costs, mean|
      assert_equal mean * MS, query(compare("pass", "base.rtf", querying("new.rtf", costs)))["new_compared"]
    end
  end

  # Runs on a machine that is so many times as slow, with the work of "query" and of the others multiplied.
  def varied(name, speeds, query: 1, others: 1)
    work = scaled(SHOP, others).merge("query" => SHOP["query"] * query)
    join(name, speeds.map.with_index { |speed, index| timed("#{index}-#{name}", scaled(work, speed)) })
  end

  def test_a_busy_machine_during_the_base_does_not_hide_a_regression
    varied("base.rtf", BUSY)
    found = query(compare("regression", "base.rtf", varied("new.rtf", QUIET, query: 1.4)))
    assert_operator found["new"], :<, found["base"]
    assert_in_delta 0.4, found["change"], 0.02
  end

  def test_a_busy_machine_does_not_blame_a_function_that_stood_still
    files = [varied("base.rtf", QUIET), varied("new.rtf", BUSY, others: 0.7)]
    assert_equal 1, query(compare("pass", *files))["direction"]
    assert_match(/^1 function is past the threshold only net of that/, tool("rt-analyze", "diff", *files).out)
  end

  def test_the_side_with_more_runs_does_not_seem_the_faster
    varied("base.rtf", [1, 1.4, 1.4, 1.4, 1.4, 1.4, 1.4])
    assert_equal 1, query(compare("pass", "base.rtf", varied("new.rtf", [1.4], others: 0.5)))["direction"]
  end

  def test_a_function_that_does_not_feel_the_machine_is_not_scaled_with_it
    sides = { 500 => [0.7, 1.3, 0.8, 1.2, 1], 650 => [1.5, 0.8, 1.4, 0.9, 1.2] }.map do |cost, speeds|
      join("#{cost}.rtf", speeds.map.with_index do |speed, index|
        timed("#{cost}-#{index}.rtf", scaled(SHOP, speed).merge("query" => cost))
      end)
    end
    assert_in_delta 0.3, query(compare("regression", *sides))["change"], 0.03
  end

  def test_the_slowest_runs_do_not_hide_a_slower_total
    speeds = [1, 1.01, 1.5, 0.99, 1.7]
    files = [runs("a.rtf", speeds), runs("b.rtf", speeds.rotate.map { |speed| speed * 1.3 })]
    assert_equal ["[total]"], regressions(*files).map(&:first)
  end

  def test_sides_of_unequal_size_lose_the_same_part_of_their_runs
    total = compare("pass", runs("a.rtf", [1, 1.4] * 5), runs("b.rtf", [1, 1.4]))["total"]
    assert_in_delta 1, (1 + total["low"]) * (1 + total["high"]), 1e-3
  end
end
