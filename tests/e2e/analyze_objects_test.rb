# frozen_string_literal: true

require "offline_test"

# The profiles of allocated, retained and raised objects.
class AnalyzeObjectsTest < OfflineTest
  def stacks(*arguments)
    folded(*arguments).transform_keys { |stack| stack.join(";") }
  end

  def test_allocations_by_function_and_by_class
    report = analyze("top", objects_capture)
    assert_equal ["alloc", "count", 1130, 5], report.values_at("profile", "unit", "total", "count")
    assert_equal [["String", 1100], ["Array", 20], ["Cart", 10]], pluck(report["classes"], "name", "total")
    assert_equal({ "<main>;Cart.load" => 1000, "<main>;Cart.load;Class#new" => 10, "Worker#run" => 110,
                   "[unknown]" => 10 }, stacks("objects.rtf"))
    assert_match(/\AObjects allocated: 1,130, estimated from 5\n.*^1,100  97.3%  String$/m,
                 tool!("rt-analyze", "top", "objects.rtf").out)
    assert_equal [5, 2, 3], analyze("info", "objects.rtf")["events"].values_at("alloc", "retained", "raise")
  end

  def test_a_later_piece_replaces_what_a_process_retained
    capture(period: 0) do
      thread(100, "main")
      retained(10, "String", ["gone"], weight: 7)
      first = @process
      process(200)
      thread(200, "main")
      retained(10, "String", ["other"], weight: 2)
      next_piece(10)
      retained(20, "String", ["kept"], weight: 3, thread: 1, process: first)
      finish(20)
    end
    assert_equal({ "kept" => 3, "other" => 2 }, stacks("app.rtf"))
    assert_equal({ "gone" => 7, "other" => 2 }, stacks("app.rtf", "--until", "15ms"))
    assert_empty stacks("app.rtf", "--focus", "gone")
    assert_equal({ "kept" => 6, "other" => 4 }, stacks("app.rtf", "app.rtf"))
  end

  def test_lines_and_classes_as_leaves
    assert_equal({ "<main> (app.rb:9);Cart.load (cart.rb:4);Class#new (cart.rb:4);[Cart]" => 10 },
                 stacks(objects_capture, "--lines", "--classes", "--focus", '^\[Cart'))
    assert_empty stacks("objects.rtf", "--focus", "String")
    assert_match(/--classes applies only/, tool!("rt-analyze", "top", shop_capture, "--classes").err)
  end

  def test_the_classes_follow_the_selection
    report = analyze("top", objects_capture, "--thread", "worker", "--since", "4ms")
    assert_equal [["Array", 10]], pluck(report["classes"], "name", "total")
  end

  def test_retained_objects_belong_to_a_thread_that_is_long_gone
    assert_equal({ "Worker#run" => 100 },
                 stacks(objects_capture, "--profile", "retained", "--thread", "worker"))
    bytes = File.binread(path("objects.rtf"))
    File.binwrite(path("tail.rtf"), bytes[chunk_starts(bytes).last..])
    assert_equal 107, analyze("top", "tail.rtf", "--profile", "retained", "--pid", 100)["total"]
  end

  def test_exceptions
    assert_equal({ "<main>;Cart.load;Hash#fetch;[KeyError]" => 1, "Worker#run;[IOError]" => 2 },
                 stacks(objects_capture, "--profile", "raise", "--classes"))
  end

  def test_the_default_is_the_best_that_there_is
    events = { "cpu" => proc { |time| gc(time, time + 1) }, "raise" => proc { |time| raised(time, "E") },
               "retained" => proc { |time| retained(time, "A", ["a"]) },
               "alloc" => proc { |time| alloc(time, "A", ["a"]) },
               "calls" => proc { |time| call(time, time + 1, "a") } }
    1.upto(events.size) do |count|
      [events.values.first(count), events.values.first(count).reverse].each do |steps|
        capture(period: 0) do
          steps.each_with_index { |step, index| instance_exec(2 * index, &step) }
          finish(10)
        end
        report = analyze("top", "app.rtf")
        assert_equal [events.keys[count - 1], report["unit"] == "count" ? 1 : MS],
                     report.values_at("profile", "total")
      end
    end
    capture do
      alloc(0, "A", ["a"])
      sample(0, 1, ["b"])
      finish(1)
    end
    assert_equal({ "b" => 1 }, stacks_in_ms("app.rtf"))
  end
end
