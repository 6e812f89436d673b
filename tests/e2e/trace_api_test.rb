# frozen_string_literal: true

require "tracing"

# require "rtrace"
class TraceApiTest < TracingTest
  def test_it_does_nothing_while_nobody_records
    result = execute(*with_library(<<~RUBY))
      def use; Rtrace.span(:a) { Rtrace.mark(:b); Rtrace.log { raise }; Rtrace.counter(:c, 1); 7 }; end
      def allocated; before = GC.stat(:total_allocated_objects); 100.times { use }; GC.stat(:total_allocated_objects) - before; end
      allocated
      p [use, allocated, Rtrace.start, Rtrace.stop, Rtrace.started?, defined?(RtraceAgent)]
    RUBY
    assert_equal "[7, 0, false, false, false, nil]\n", result.out, result.err
  end

  def test_counts_of_spans_marks_logs_and_counters
    record!("--trace", "spans", "--", *with_library(<<~'RUBY'))
      3.times { |n| Rtrace.span(:outer) { Rtrace.span("in\0ner") { sleep 0.02 }; Rtrace.counter("n", n + 0.5) } }
      (Rtrace.span("fails") { raise "x" } rescue Rtrace.mark("rescued"))
      Rtrace.log { "\u{e9}".encode("ISO-8859-1") }
      Rtrace.log("x" * 200_000)
      Rtrace.counter(BasicObject.new, nil)
      Rtrace.span("open") { exit!(0) }
    RUBY
    spans = analyze("spans", "app.rtf")["spans"].to_h { |span| [span["name"], span] }
    assert_equal({ "outer" => 3, "in\\x00ner" => 3, "fails" => 1, "open" => 0 },
                 spans.transform_values { |span| span["count"] })
    assert_operator spans["outer"]["p50_ns"], :>=, 0.0195 * SECOND
    assert_equal ["n 0.5", "n 1.5", "n 2.5", "[unknown] NaN"],
                 (events(:counter).map { |event| "#{event[:name]} #{event[:value]}" })
    assert_equal ["rescued"], (events(:mark).map { |event| event[:name] })
    assert_equal ["\u{e9}", "#{'x' * 16_384} [truncated]"],
                 (events(:log).map { |event| event[:text].encode("UTF-8") })
    assert_equal 0, info["events"].fetch("call", 0)
  end

  def test_counts_only_between_start_and_stop
    result = record!("--paused", "--trace", "calls,gc", "--", *ruby_with(<<~RUBY))
      def outside; GC.start; sleep 0.1; end
      def inside; GC.start; sleep 0.1; end
      def around; [Rtrace.start, Rtrace.start, Rtrace.started?, inside && 1, Rtrace.stop, Rtrace.started?]; end
      2.times { outside; p around }
      outside
    RUBY
    assert_equal "[true, false, true, 1, true, false]\n" * 2, result.out
    assert_equal [2, 0], totals.values_at("Object#inside", "Object#outside")
    assert_equal 2, analyze("gc", "app.rtf")["count"]
    wall = folded("app.rtf", "--profile", "wall")
    assert_equal 0, seconds_in(wall, "Object#outside")
    assert_operator seconds_in(wall, "Object#inside"), :>, 0.15
    assert_in_delta seconds_in(wall), seconds_in(folded("app.rtf", "--profile", "calls")), 0.09
    assert_equal 1, info["threads"].size
  end

  def test_a_recording_that_is_never_started_says_so
    assert_match(/waits for Rtrace.start/, record!("--paused", "--", *ruby_with("sleep 0.1")).err)
    assert_equal 0, info["events"]["sample"]
  end

  def test_recording_one_block
    result = execute(*with_library(<<~RUBY))
      def inside; 42; end
      def outside; end
      outside
      (Rtrace.record("first.rtf") { raise "mine" } rescue puts $!.message)
      (Rtrace.record("none/app.rtf") { puts "ran" } rescue puts $!.class)
      puts Rtrace.record("app.rtf", trace: %i[calls c_calls], meta: { spec: "x" }) { Rtrace.span("s") { inside } }
      outside
      p [Rtrace.started?, Process.waitall]
    RUBY
    assert_equal "mine\nRtrace::Error\n42\n[false, []]\n", result.out, result.err
    assert_match(%r{none/app.rtf}, result.err)
    assert_equal [1, 0], totals.values_at("Object#inside", "Object#outside")
    assert_equal({ "spec" => "x" }, info["meta"])
    assert_complete
    tool!("rt-analyze", "verify", "first.rtf")
  end

  def test_spans_of_a_process_that_is_attached_to_later
    pid, = start(*with_library(<<~RUBY))
      Rtrace.span("before") { puts; STDOUT.flush; sleep 0.01 until Rtrace.started? }
      4.times { Rtrace.span("after") {} }
    RUBY
    record!("--trace", "spans", "--pid", pid, "-d", 60)
    assert_equal [["after", 4]],
                 (analyze("spans", "app.rtf")["spans"].map { |span| span.values_at("name", "count") })
  end

  def test_the_rack_middleware_names_requests
    record!("--trace", "spans", "--", *with_library(<<~RUBY))
      app = Rtrace::Rack.new(lambda do |env|
        env["action_dispatch.request.path_parameters"] = { controller: "carts", action: "show" } if env["PATH_INFO"] == "/cart"
        env["PATH_INFO"] == "/bad" ? raise("x") : [200, {}, []]
      end)
      %w[/items/12 /items/345 /cart /bad].each { |path| app.call("REQUEST_METHOD" => "GET", "PATH_INFO" => path) rescue nil }
      Rtrace::Rack.new(->(_) { [200, {}, []] }) { |env| env["x"] }.call("x" => "mine")
    RUBY
    assert_equal({ "GET /items/:id" => 2, "carts#show" => 1, "GET /bad" => 1, "mine" => 1 },
                 analyze("spans", "app.rtf")["spans"].to_h { |span| span.values_at("name", "count") })
  end

  private

  def with_library(source)
    ruby_with(source, "-I", LIBRARY)
  end
end
