# frozen_string_literal: true

require "offline_test"

# rt-analyze tree.
class AnalyzeTreeTest < OfflineTest
  def nodes(*arguments, keys: %w[depth name total self count])
    pluck(analyze("tree", *arguments)["nodes"], *keys)
  end

  def test_calls_heaviest_first_with_recursion_folded
    assert_equal <<~TEXT, tool!("rt-analyze", "tree", calls_capture).out
      Time in calls: 100 ms in 9 calls

        TOTAL            SELF  CALLS  FUNCTION
      80.0 ms  80.0%  30.0 ms      1  main
      35.0 ms  35.0%  30.0 ms      3    fib  (nested 2 deep)
      5.00 ms   5.0%  5.00 ms      -      [gc]
      15.0 ms  15.0%  15.0 ms      1    Enumerator#next
         0 ns   0.0%        -      1    outer
         0 ns   0.0%        -      1      inner
      12.0 ms  12.0%  12.0 ms      1  odds
      8.00 ms   8.0%  8.00 ms      1  evens
    TEXT
    assert_equal [[1, "fib", 35 * MS, 20 * MS, 2], [2, "fib", 15 * MS, 10 * MS, 1]],
                 nodes("calls.rtf", "--full")[1, 2]
  end

  def test_a_limit_keeps_the_heaviest_and_accounts_for_the_rest
    assert_equal [["main", 0], ["fib", 5 * MS], ["Enumerator#next", 0]],
                 nodes(calls_capture, "-n", 3, keys: %w[name omitted])
    assert_equal 5, analyze("tree", "calls.rtf", "-n", 3)["omitted_nodes"]
    assert_match(/^5 more; -n 0 lists all/, tool!("rt-analyze", "tree", "calls.rtf", "-n", 3).out)
  end

  def test_other_profiles_and_selections
    assert_equal [[0, "Worker#run", 1000 * MS, 0, 0], [1, "[gvl wait]", 450 * MS, 450 * MS, 45]],
                 nodes(shop_capture, "--profile", "wall", "--thread", "worker").first(2)
    assert_equal [[0, "Worker#run", 110, 0, 0], [1, "[String]", 100, 100, 1], [1, "[Array]", 10, 10, 1]],
                 nodes(objects_capture, "--classes", "--focus", "Worker")
  end

  def test_a_stack_overflow_is_one_line_or_a_narrow_list
    capture(period: 0) do
      nest(0, 100_000, "again")
      finish(1)
    end
    assert_equal [["again", 100_000, 100_000]], nodes("app.rtf", keys: %w[name count levels])
    lines = tool!("rt-analyze", "tree", "app.rtf", "--full", rlimit_stack: 1 << 20).out.lines
    assert_operator lines.map(&:size).max, :<, 100
    assert_match(/ 1  \+99984 {31}again$/, lines.last)
  end
end
