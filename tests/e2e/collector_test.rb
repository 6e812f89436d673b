# frozen_string_literal: true

require "native_tracing"

# The collector library, <rtrace/collector.h>.
class CollectorTest < NativeTracingTest
  STATIC = ["-I#{BUILD}/include", "#{BUILD}/lib/librtrace-collector.a"].freeze
  OWN_COPY = ["-shared", "-fPIC", "-Wl,--exclude-libs,ALL,-Bsymbolic", *STATIC].freeze

  def shared
    search = { "PKG_CONFIG_PATH" => "#{BUILD}/lib/pkgconfig" }
    execute(search, "pkg-config", "--cflags", "--libs", "rtrace-collector").out.split
  end

  def collected
    build("collected.c", *shared, "-ldl")
  end

  def span_counts
    analyze("spans", "app.rtf")["spans"].to_h { |span| span.values_at("name", "count") }
  end

  # The spans' beginnings and ends and the marks, in order, as "(name", "name)" and "name".
  def story(list = events(:span_begin, :span_end, :mark))
    names = {}
    list.map do |event|
      next event[:name] if event.kind == :mark

      event.kind == :span_end ? "#{names.delete(event[:id])})" : "(#{names[event[:id]] = event[:name]}"
    end
  end

  def test_does_nothing_without_a_recorder
    assert_equal "0 1\n", execute(collected, "everything").out
    assert_equal 0, execute({ "RTRACE_RECORDER" => "rtrace-gone" }, collected, "threads").status
  end

  def test_every_kind_of_event_shared_and_static
    [collected, build("collected.c", *STATIC, "-static", "-ldl")].each do |program|
      assert_equal "3 1\n", trace_native("spans", [program, "everything"]).out
      assert_equal ["(first", "(second 1", "first)", "(null)", "mark 2", "second 1)", "(endless", "endless)"],
                   story
      assert events(:span_end).last[:unfinished]
      assert_equal ["x" * 16_383, "3#{'x' * 1022}"], (events(:log).map { |event| event[:text] })
      assert_equal [["level", 2.5]], (events(:counter).map { |event| [event[:name], event[:value]] })
      assert_empty notices
    end
  end

  def test_needs_only_libc_and_exports_only_its_own_names
    needed = execute("readelf", "-d", "#{BUILD}/lib/librtrace-collector.so").out.scan(/NEEDED.*\[(\w+)/)
    assert_equal ["libc"], needed.flatten - ["libpthread"]
    assert_empty execute("nm", "-g", "--defined-only", STATIC.last).out.scan(/ [A-Z] (?!rtrace_)\w+/)
  end

  def test_sixteen_threads
    trace_native("spans", [collected, "threads"])
    assert_equal({ "turn" => 32_000 }, span_counts)
    assert_equal 32_000, info["events"]["counter"]
    assert_nothing_lost
  end

  def test_a_child_has_its_own_events
    trace_native("spans", [collected, "forks"])
    assert_equal [{ "parent" => 1 }, 2], [span_counts, info["processes"].size]
    refute_equal events(:span_begin).first.thread, events(:mark).first.thread
  end

  def test_copies_in_two_libraries_with_and_without_the_agent
    first, second = %w[first.so second.so].map { |name| build("speaker.c", HOOKS, *OWN_COPY, name: name) }
    program = build("collected.c", HOOKS, "-Wl,--no-as-needed", first, *STATIC, "-ldl")
    round = ["(first", "in first", "(second", "in second", "second)", "first)"]
    %w[spans calls].each do |word|
      assert_equal "0\n", trace_native(word, [program, "libraries", second]).out
      assert_equal round * 3, story.grep_v(/outliving/)
      assert_equal({ "first" => 3, "second" => 3, "outliving" => 3 }, span_counts)
    end
    assert_equal 3, counts["main;libraries;speak;speak_second;speak"]
  end

  def test_survives_a_failed_allocation
    trace_native("spans", [collected, "starved"])
    assert_equal ["fed"], story
  end

  def test_a_slow_span_makes_a_dump
    input, go = IO.pipe
    options = ["--trace", "spans", "--last", "10s", "--dump-slower-than", "20ms"]
    pid = background(*recorder("-o", "app.rtf", *options, "--", collected, "slow"),
                     in: input, err: path("recorder.log"))
    wait_until("there is a dump") { Dir.glob(path("app*.rtf")).any? }
    go.close
    assert_equal 0, finish(pid)
  end

  def test_a_running_process_is_woken_and_put_back_to_rest
    pid, line, output = start(collected, "server")
    assert_equal "0\n", line
    2.times do
      FileUtils.rm_f(path("app.rtf"))
      recording = start_recorder("--trace", "spans", "-r", 0, "--flush", "50ms", "--pid", pid)
      assert_equal "1\n", Timeout.timeout(30) { output.gets }
      wait_until("spans are written") { info["events"].fetch("span_end", 0) > 5 }
      assert_match(/another rt-record/,
                   record("-o", "other.rtf", "--trace", "spans", "-d", "100ms", "--pid", pid).err)
      Process.kill("INT", recording)
      assert_equal [0, "0\n"], [finish(recording), Timeout.timeout(30) { output.gets }]
    end
  end

  def speak_in_ruby(rounds, words, *options)
    source = <<~RUBY
      require "fiddle"
      speak = Fiddle::Function.new(Fiddle.dlopen(ARGV[0])["speak"], [Fiddle::TYPE_VOIDP] * 2, Fiddle::TYPE_VOID)
      #{rounds}.times { Rtrace.span("ruby") { speak.call("c", nil) } }
    RUBY
    trace_native(words, [RUBY, "-rrtrace", "-e", source, build("speaker.c", *OWN_COPY)], *options)
    story.each_slice(5).group_by(&:itself).transform_values(&:size)
  end

  def test_beside_the_spans_of_ruby
    assert_equal({ ["(ruby", "(c", "in c", "c)", "ruby)"] => 50 }, speak_in_ruby(50, "spans"))
    assert_equal 1, events(:span_begin).map(&:thread).uniq.size
    assert_equal 100, events(:span_begin).map { |event| event[:id] }.uniq.size
  end

  def test_in_step_with_ruby_across_flushes
    assert_equal({ ["(ruby", "(c", "in c", "c)", "ruby)"] => 8000 },
                 speak_in_ruby(8000, "spans", "--flush", "10ms"))
  end

  def test_in_step_with_ruby_beside_malloc
    assert_equal({ ["(ruby", "(c", "in c", "c)", "ruby)"] => 500 }, speak_in_ruby(500, "spans,malloc"))
  end

  # Up to Ruby 3.2 the workers may share one kernel thread.
  def test_what_c_does_on_a_ruby_thread_is_that_threads
    trace_native("malloc", script(<<~RUBY))
      kept = ["m" * 30_000_000]
      %w[a b c].each do |name|
        Thread.new { Thread.current.name = name; kept << name * 30_000_000 }.join
        sleep 0.02
      end
    RUBY
    big_blocks = %w[main a b c].map do |name|
      analyze("top", "app.rtf", "--profile", "malloc", "--thread", name)["total"] / 30_000_000
    end
    assert_equal [1, 1, 1, 1], big_blocks
  end

  def test_the_sample_as_c_and_the_header_as_cxx
    trace_native("calls", build("#{ROOT}/samples/kitchen.c", HOOKS, "-Wall", "-Wextra", "-Werror", *shared))
    assert_equal [27, 40], [span_counts["oven"], counts["cook;prepare"]]
    File.write(path("app.cc"), <<~CXX)
      #include <rtrace/collector.h>
      int main() { try { RTRACE_SCOPEF("%s", "thrown"); throw 1; } catch (int) { rtrace_markf("caught"); } }
    CXX
    trace_native("spans", build(path("app.cc"), "-Wall", "-Wextra", "-Werror", *shared, compiler: "g++"))
    assert_equal ["(thrown", "thrown)", "caught"], story
  end
end
