# frozen_string_literal: true

require "tracing"

# The collector, objects, Ractors and the GVL, against Ruby's own counters.
class TraceRuntimeTest < TracingTest
  def test_counts_of_collections_equal_rubys
    reported = trace("gc", "garbage")
    before, after = reported.values_at("before", "after")
    all_starts = events(:gc).select { |pause| pause[:flags].anybits?(2) }
    starts = all_starts.select { |pause| pause[:cycle].between?(before[0] + 1, after[0]) }
    assert_equal (before[0] + 1..after[0]).to_a, (starts.map { |pause| pause[:cycle] })
    assert_equal after[1] - before[1], (starts.count { |pause| pause[:flags].anybits?(1) })
    assert_equal all_starts.size, analyze("gc", "app.rtf")["count"]

    by_reason = starts.group_by { |pause| pause[:reason][/\w+/] }
    assert_operator by_reason["method"].size, :>=, 5
    assert(by_reason["newobj"].any? { |pause| pause.stack.map(&:name).include?("Known#drops") })
    assert_includes by_reason["malloc"].map { |pause| pause.stack.last.name }, "String#*"
    full = by_reason["method"].first
    assert_operator [full[:mark], full[:sweep]].min, :>, 0
    assert_operator full[:mark] + full[:sweep], :<=, full[:duration]
  end

  def test_a_pause_lasts_as_long_as_the_program_measures
    result = record!("--trace", "gc", "--", *script(<<~RUBY))
      GC.start
      kept = Array.new(300_000) { Object.new }
      GC.start
      start = wall_clock
      GC.start
      report(took: wall_clock - start, cycle: GC.count, size: kept.size)
    RUBY
    took, cycle = JSON.parse(result.out).values_at("took", "cycle")
    paused = events(:gc).sum { |pause| pause[:cycle] == cycle ? pause[:duration] : 0 }.fdiv(SECOND)
    assert_operator paused, :<=, took
    assert_operator paused, :>, 0.0003
  end

  def test_counts_of_objects_allocated_and_retained
    trace("alloc,retained", "objects")
    allocated = totals("--classes", profile: "alloc")
    assert_equal [5000, 40_000], allocated.values_at("[Known::Kept]", "[Known::Dropped]")
    retained = totals("--classes", profile: "retained")
    # The collector takes any word on the machine's stack for a reference.
    assert_includes 600..605, retained["[Known::Kept]"]
    assert_operator retained["[Known::Dropped]"], :<=, 5
    line = File.readlines(fixture("traced")).index { |text| text.include?("Kept.new") } + 1
    kept = counts("--lines", "--classes", profile: "alloc").keys.grep(/\[Known::Kept\]\z/)
    assert_equal 1, kept.size
    assert_includes kept[0], ";block in Known#keeps (#{fixture('traced')}:#{line});"
    assert_empty info["notices"]
  end

  # Up to Ruby 3.0 that function frees at once and tells no hook. Later it does nothing, and then is gone.
  def test_counts_of_objects_that_an_extension_frees_itself
    trace_source("retained", <<~RUBY)
      class Gone; end
      class Kept; end
      if RUBY_VERSION < "3.1"
        require "fiddle"
        address = Fiddle::Handle::DEFAULT["rb_gc_force_recycle"]
        recycle = Fiddle::Function.new(address, [Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOID)
      end
      $kept = Array.new(1500) { Kept.new }
      300.times { Gone.new.then { |object| recycle&.call(Fiddle.dlwrap(object)) } }
    RUBY
    retained = totals("--classes", profile: "retained")
    assert_equal 1500, retained["[Kept]"]
    assert_operator retained["[Gone]"], :<=, 5
  end

  # A pause makes the agent start its names again, and the recorder then keeps only those that it needs.
  def test_retained_objects_keep_their_stacks_while_other_names_come_and_go
    record!("--trace", "retained", "--", *ruby_with(<<~'RUBY'))
      class Kept; end
      def outer; inner; end
      def inner; $kept << Kept.new; end
      $kept = []
      3.times do |round|
        1000.times { |each| eval("Object.new", nil, "gone#{round}-#{each}.rb") }
        10.times { outer }
        inner
        GC.start
        Rtrace.stop
        Rtrace.start
      end
    RUBY
    kept = counts("--lines", "--classes", profile: "retained").select { |stack, _| stack.end_with?("[Kept]") }
    assert_equal({ "Object#outer (-e:2);Object#inner (-e:3)" => 30, "Object#inner (-e:3)" => 3 },
                 kept.transform_keys { |stack| stack.split(";").grep(/Object#/).join(";") })
  end

  def test_one_object_in_n_stands_for_n
    trace_source("alloc", "class A; end; class B; end; 50_000.times { A.new; B.new }", "--alloc-every", 50)
    allocated = totals("--classes", profile: "alloc")
    assert_in_delta 100_000, allocated["[A]"] + allocated["[B]"], 100
    # Six standard deviations.
    assert_in_delta 50_000, allocated["[A]"], 6750
    assert_in_delta 2000, info["events"]["alloc"], 20
  end

  def test_an_allocation_has_the_stack_that_ruby_reports
    result = record!("--trace", "alloc", "--", *script(<<~RUBY))
      class Mark; end
      def deep(n, &block); n.zero? ? block.call : deep(n - 1, &block); end
      def handles; raise "x"; rescue; "a" =~ /a/; [1].each { Mark.allocate; report(caller_locations(0).map(&:lineno)) }; end
      deep(3) { instance_eval { handles } }
      deep(9000) { Mark.allocate }
    RUBY
    shallow, deep = events(:alloc).select { |event| event[:class] == "Mark" }.map(&:stack)
    names = shallow.map(&:name)
    assert_equal ["<main>", *["Object#deep"] * 4, "block in <main>", "BasicObject#instance_eval",
                  "block (2 levels) in <main>", "Object#handles", "Array#each", "block in Object#handles",
                  "Class#allocate"], names
    assert_equal JSON.parse(result.out).uniq.reverse, shallow.map(&:line).reject(&:zero?).reverse.uniq.reverse
    assert_equal ["<main>", "Class#allocate"], [deep.first.name, deep.last.name]
    assert_equal(1, deep.count { |frame| frame.name == "[truncated]" })
  end

  def test_objects_make_no_threads_of_their_own
    trace_source("alloc", <<~'RUBY')
      class Mark; end
      5.times { |index| Thread.new { Thread.current.name = "w#{index}"; Mark.new }.join }
    RUBY
    assert_equal %w[main w0 w1 w2 w3 w4], info["threads"].map { |thread| thread["name"].to_s }.sort
    assert_equal 5, totals("--classes", profile: "alloc")["[Mark]"]
  end

  def test_the_frame_that_loads_an_extension_is_hidden_as_in_a_backtrace
    trace_source("alloc", 'require "stringio.so"')
    assert_operator counts(profile: "alloc")["<main>;Kernel#require"], :>, 0
    assert_empty(counts(profile: "alloc").keys.grep(/require;.*(stringio|<main>|<top)/))
  end

  def test_tracing_keeps_no_object_alive
    result = record!("--trace", "calls,c-calls,alloc", "--", *script(<<~RUBY))
      module Role; def act; end; end
      class Actor; end
      300.times { Actor.new.extend(Role).act; Actor.new.tap { |actor| actor.define_singleton_method(:own) {} }.own }
      Late = Class.new { def self.make; end; make }
      GC.start
      5.times { Late.make }
      puts ObjectSpace.each_object(Actor).count
    RUBY
    assert_operator Integer(result.out), :<, 20
    assert_equal [300, 300, 5], totals.values_at("Role#act", "own", "Late.make")
  end

  def test_a_machine_stack_overflow_leaves_threads_running_and_hooks_on
    # Untraced, 2.7 dies of this program, and only the probe that comes with C calls saves it.
    ["calls,c-calls", *(%w[calls,gc calls,alloc,retained] if since?("3.0"))].each do |words|
      result = record!("--trace", words, "--", "timeout", "-s", "KILL", "60", *script(<<~RUBY))
        def leaf; end
        def pad(n, &block); n.zero? ? block.call : [1].each { pad(n - 1, &block) }; end
        def overflow(nested); nested.inspect; rescue SystemStackError; nil; end
        nested = 20_000.times.inject([]) { |inner, _| [inner] }
        GC.start
        GC.disable # Ruby aborts if it overflows while collecting, traced or not
        seen = 0
        TracePoint.new(:class) { seen += 1 }.enable
        10.times { |n| Thread.new { pad(n) { overflow(nested) }; leaf; eval "class Opened; end" }.join }
        puts seen
      RUBY
      assert_equal "10\n", result.out, words
      assert_equal 10, totals["Object#leaf"], words
    end
  end

  def test_garbage_is_not_passed_off_as_retained_in_silence
    trace_source("retained", "class A; end; 100.times { A.new }; exit!(0)")
    assert_told(/includes garbage/)
    assert_equal 0, info["events"].fetch("alloc", 0)
  end

  if VERSION >= Gem::Version.new("3.0")
    def test_counts_beside_ractors_which_do_not_crash
      ["calls,gc,alloc,retained", "gc"].each do |words|
        trace(words, "ractors")
        assert_told(/no longer has its collector traced/) unless since?("3.3")
        next if words == "gc"

        assert_told(/what it retains isn't known/)
        assert_equal 2, totals["Known#leaf"]
        assert_equal 5100, totals("--classes", profile: "alloc")["[Known::Dropped]"]
      end
    end
  end

  def test_counts_of_turns_at_the_gvl
    result = record!("--trace", "gvl,calls", "-r", 0, "--", *script(<<~RUBY))
      spinner = named_thread("spinner") { loop { count_to(1000) } }
      napper = named_thread("napper") { Thread.pass; start = wall_clock; 4.times { sleep 0.01 }; wall_clock - start }
      report(took: napper.value)
      spinner.kill.join
    RUBY
    assert_operator totals["Object#count_to"], :>, 0
    return assert_told(/no hook for the GVL/) unless since?("3.2")

    # Each time it wakes, it waits out the spinner's turn of 100 ms.
    napper = threads["napper"]
    assert_includes 0.03..JSON.parse(result.out)["took"], napper["blocked_ns"].fdiv(SECOND)
    assert_operator napper["gvl_wait_ns"], :>, 0.3 * SECOND
    turns = events(:thread_state).select { |event| event.thread.name == "napper" }
    states = turns.map { |event| event[:state] }
    assert_operator states.each_cons(3).count(%i[blocked gvl_wait cpu]), :>=, 4
    assert_equal 3, info["threads"].size
  end

  if VERSION >= Gem::Version.new("3.2")
    # Ruby 3.2 runs them all on one kernel thread.
    def test_counts_in_a_threaded_program_that_reuses_a_kernel_thread
      record!("--trace", "gvl", "-r", 0, "--", *script(<<~RUBY))
        20.times do |index|
          Thread.new { Thread.current.name = "w\#{index}"; sleep 0.001 }.join
          sleep 0.002
          GC.start if index.odd?
        end
      RUBY
      names = Array.new(20) { |index| "w#{index}" }
      assert_equal ["main", *names].sort, info["threads"].map { |thread| thread["name"].to_s }.sort
      turns = events(:thread_state).group_by { |event| event.thread.name }
      names.each do |name|
        states = turns.fetch(name).map { |event| event[:state] }
        assert_includes states.each_cons(4).to_a, %i[cpu blocked gvl_wait cpu], name
      end
    end
  end

  if VERSION >= Gem::Version.new("3.3")
    def test_turns_at_the_gvl_touch_no_page_that_is_being_compacted
      result = record!("--trace", "gvl", "-r", 0, "--", RUBY, "--disable-gems", fixture("compacting_threads"))
      assert_equal "0\n", result.out
      waiters = events(:thread_state).select { |event| event[:state] == :gvl_wait }.map(&:thread).uniq
      assert_operator waiters.size, :>=, 150
    end
  end
end
