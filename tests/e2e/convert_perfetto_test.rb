# frozen_string_literal: true

require "hit_captures"
require "offline_test"
require "protobuf_wire"

# Perfetto's own trace processor loads our traces, and agrees with rt-analyze on what is in them.
class ConvertPerfettoTest < OfflineTest
  include HitCaptures
  include ProtobufWire

  CONSUMERS = File.join(ROOT, "tests/consumers")
  QUERIES = {
    errors: "select name, value from stats where value > 0 and severity != 'info'",
    slices: "select s.id, s.parent_id, coalesce(t.name, thread.name), s.category, s.name, s.ts, s.dur, " \
            "s.arg_set_id from slice s join track t on t.id = s.track_id " \
            "left join thread_track tt on tt.id = t.id left join thread using (utid) order by s.id",
    arguments: "select arg_set_id, key, coalesce(int_value, string_value) from args " \
               "where key glob 'debug.*' or key in ('source.file_name', 'source.line_number')",
    counters: "select pid, t.name, ts, value from counter join process_counter_track t on t.id = track_id " \
              "join process using (upid) order by pid, counter.id",
    threads: "select process.name, pid, tid, thread.name, count(*) from slice " \
             "join thread_track on thread_track.id = track_id join thread using (utid) " \
             "join process using (upid) where category = 'stack' group by utid order by pid, tid"
  }.freeze

  Slice = Struct.new(:id, :parent, :track, :category, :name, :start, :duration, :arguments)

  def setup
    super
    need File.exist?(File.join(CONSUMERS, "bin/trace_processor.wasm")),
         "tests/consumers/install, with micromamba"
  end

  # For each list of arguments to rt-convert: the rows of QUERIES, with "slices" as Slices.
  def load_traces(*cases, formats: %w[perfetto])
    files = formats.product(cases).each_with_index.map do |(format, arguments), index|
      "case#{index}".tap { |file| tool!("rt-convert", *arguments, "--to", format, "-o", file) }
    end
    # For small files, optimizing the processor takes longer than running it.
    result = execute("node", "--no-wasm-tier-up", File.join(CONSUMERS, "perfetto.js"), QUERIES.to_json,
                     *files)
    assert_equal 0, result.status, result.err
    JSON.parse(result.out).each do |trace|
      assert_empty trace["errors"]
      sets = trace["arguments"].group_by(&:first)
      trace["slices"].map! do |*fields, set|
        Slice.new(*fields, sets.fetch(set, []).to_h { |_, key, value| [key.sub(/^\w+\./, ""), value] })
      end
    end
  end

  def slices(trace, category)
    trace["slices"].select { |slice| slice.category == category }
  end

  # { name => [self, total] }, as `top` gives it.
  def costs(trace)
    by_id = slices(trace, "stack").to_h { |slice| [slice.id, slice] }
    by_id.each_value.with_object(Hash.new { |all, name| all[name] = [0, 0] }) do |slice, all|
      outer = parent = by_id[slice.parent]
      outer = by_id[outer.parent] while outer && outer.name != slice.name
      all[slice.name][0] += slice.duration
      all[slice.name][1] += slice.duration unless outer
      all[parent.name][0] -= slice.duration if parent
    end
  end

  def assert_costs(expected, trace)
    assert_equal(*[expected, costs(trace)].map { |all| all.reject { |_, values| values == [0, 0] } })
  end

  # Each as [name, begin, end], in milliseconds.
  def times(slices)
    slices.map { |slice| [slice.name, slice.start.fdiv(MS), (slice.start + slice.duration).fdiv(MS)] }
  end

  def test_scripted_totals_in_both_formats
    cases = [[shop_capture], %w[app.rtf --profile wall --since 120ms --until 700ms --ignore gc],
             %w[app.rtf app.rtf --profile wall], [calls_capture], %w[calls.rtf calls.rtf --focus fib],
             [hostile_capture], [capture("empty.rtf") { finish(5) }]]
    load_traces(*cases, formats: %w[perfetto chrome]).each_slice(cases.size) do |traces|
      cases.zip(traces) { |arguments, trace| assert_costs top(*arguments), trace }
      assert_equal [300 * MS, 450 * MS], costs(traces[0])["Shop::Cart#total"]
      assert_equal [30 * MS, 35 * MS], costs(traces[3])["fib"]
      assert_empty HOSTILE_NAMES.values - costs(traces[5]).keys
    end
  end

  def test_calls_nest_and_runs_stay_apart
    calls, twice, counts = load_traces([calls_capture], [shop_capture, "app.rtf"],
                                       [objects_capture, "--profile", "alloc"])
    names = calls["slices"].to_h { |slice| [slice.id, slice.name] }
    tracks = slices(calls, "stack").group_by(&:track).transform_values do |all|
      times(all).zip(all).map { |row, slice| row + [names[slice.parent]] }
    end
    assert_equal [["main", 0, 60, nil], ["fib", 10, 40, "main"], ["fib", 15, 30, "fib"],
                  ["[gc]", 20, 25, "fib"], ["outer", 50, 50, "main"], ["inner", 50, 50, "outer"],
                  ["Enumerator#next", 55, 60, "main"], ["main", 80, 100, nil],
                  ["Enumerator#next", 80, 90, "main"], ["fib", 90, 95, "main"]], tracks["main (tid 100)"]
    assert_equal [["evens", 60, 65, nil], ["evens", 72, 75, nil]], tracks["main (tid 100): fiber 1"]
    assert_equal({ "file_name" => "app.rb", "line_number" => 1 }, slices(calls, "stack").first.arguments)

    first, second = twice["threads"].each_slice(3).to_a
    assert_equal [["ruby app.rb", 100, 100, "main", 4], ["ruby app.rb", 100, 101, "worker", 2],
                  ["ruby child.rb", 200, 200, nil, 1]], first
    assert_equal [["ruby app.rb (pid 100)", "main", 4], ["ruby app.rb (pid 100)", "worker", 2],
                  ["ruby child.rb (pid 200)", nil, 1]], (second.map { |row| row.values_at(0, 3, 4) })
    assert_equal [1_000_000, 1_010_000], costs(counts)["Cart.load"]
  end

  def test_everything_else_on_a_timeline
    late = capture("late.rtf", period: 0) do
      mark(5, "first")
      flush(6)
      probe(2, "stored late")
      mark(7, "last")
      span_end(7, 1)
      lost(8, 12, "ring_full")
      notice(8, "mind \xFF")
      flush(9)
    end
    traced, syscalls, probes, kernel, gaps =
      load_traces([traced_capture], [syscalls_capture], [probes_capture], [kernel_capture], [late])
    check_traced(traced)
    check_hits(syscalls, probes, kernel)
    assert_equal [["stored late", 2, 2], ["first", 5, 5], ["last", 7, 7]], times(gaps["slices"].last(3))
    assert_equal [["lost", "ring_full", 12], ["lost", "spans whose beginning isn't in the capture", 1],
                  ["notice", 'mind \xFF', 1]],
                 (gaps["slices"].first(3).map do |slice|
                    [slice.category, slice.name, slice.arguments["count"]]
                  end)
    assert_match(/end record/, slices(gaps, "damage").first.name)
  end

  def check_traced(trace)
    assert_equal [["GET /cart", 1, 8], ["late [unfinished]", 9, 10], ["other fiber", 5, 9], ["query", 1, 4]],
                 times(slices(trace, "span")).sort
    assert_equal [["minor GC (newobj)", 6, 7]], times(slices(trace, "gc"))
    assert_equal [["blocked", 8, 10], ["holds the GVL", 0, 8], ["on CPU", 0, 10]],
                 times(slices(trace, "state")).sort
    assert_equal [['warm\x1B', 2, 2]], times(slices(trace, "mark"))
    assert_equal "two\\x0Alines </script> \\xFF #{'long' * 20}", slices(trace, "log").first.name
    assert_equal [["KeyError", { "in" => "Cart#total" }]],
                 pluck(slices(trace, "raise").map(&:to_h), :name, :arguments)
    assert_equal([0.1, 1.0 / 3, -1e300].map { |value| [100, "queue", 5 * MS, value] }, trace["counters"])
    assert_equal(%w[NaN Infinity -Infinity], slices(trace, "counter").map do |slice|
                                               slice.arguments["value"]
                                             end)
  end

  def check_hits(syscalls, probes, kernel)
    assert_equal [["write", 1, 3], ["write", 4, 10], ["read", 5, 30], ["openat", 20, 21], ["brk", 30, 31],
                  ["read [unfinished]", 60, 90], ["write", 60, 64], ["write", 70, 72]],
                 times(slices(syscalls, "syscall"))
    assert_equal({ "caller" => "<main> (app.rb:2)", "duration_ns" => MS, "result" => -2,
                   "error" => "ENOENT" },
                 slices(syscalls, "syscall")[3].arguments)
    assert_equal ['class="Cart", file="cart.rb", line=4', 'class="\x1B[2J\x00\xFF"'],
                 (slices(probes, "probe").values_at(0, -1).map { |slice| slice.arguments["arguments"] })
    assert_equal [["do_sys_open (ENOENT)", 8, 10], ["do_sys_open (ENOENT)", 18, 20], ["do_sys_open", 28, 30]],
                 times(slices(kernel, "kernel"))
  end

  # trace_packet.proto requires it of every packet that follows a sequence's defaults.
  def test_packets_say_that_they_need_their_sequence_s_state
    trace = tool!("rt-convert", traced_capture, "--to", "perfetto", "-o", "-", binmode: true).out
    sequences = perfetto_packets(trace).group_by { |packet| packet[10] }.values
    assert_equal([[[1], [2]]], sequences.map { |packets| packets.map { |packet| packet[13] }.uniq }.uniq)
  end

  def test_what_is_deeper_or_longer_than_perfetto_takes
    noise = Random.new(1).bytes(900_000)
    capture do
      log(1, noise)
      sample(0, 10, ["main"] + (["again"] * 600) + ["leaf"])
      sample(10, 20, ["main"])
      finish(20)
    end
    trace, = load_traces(["app.rtf"])
    assert_equal({ ["main", 20 * MS] => 1, ["again", 10 * MS] => 600, ["leaf", 10 * MS] => 1 },
                 slices(trace, "stack").group_by do |slice|
                   [slice.name, slice.duration]
                 end.transform_values(&:size))
    assert_equal "main (tid 100): from depth 500", slices(trace, "stack").find { |slice|
                                                     slice.name == "leaf"
                                                   }.track
    assert_equal noise, (slices(trace, "log").first.name.b.gsub(/\\x(\h\h)/) { Regexp.last_match(1).hex.chr })
  end

  def test_a_million_events_stay_whole_in_little_memory_and_space
    capture(period: 0) do
      frames(%w[a b c])
      many_calls(0, 500_001, Rational(1, 1000), 3)
      finish(2000)
    end
    assert_empty tool!("rt-convert", "app.rtf", "--to", "perfetto", "--max-memory", "32M").err
    assert_operator File.size(path("app.pftrace")), :<, 2_000_000
    query = { all: "select count(*), sum(dur) from slice" }.to_json
    assert_equal [{ "all" => [[500_001, analyze("top", "app.rtf")["total"]]] }],
                 JSON.parse(execute("node", File.join(CONSUMERS, "perfetto.js"), query, "app.pftrace").out)
  end

  def test_real_samples_and_calls
    need Process.uid.zero?, "root, to record"
    File.write(path("real.rb"), <<~RUBY)
      def fib(number); number < 2 ? number : fib(number - 1) + fib(number - 2); end
      def spin; nil until Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) > 0.2; end
      [Thread.new { fib(14) }, Thread.new { sleep 0.05 }].each(&:join)
      GC.start
      spin if ARGV[0]
    RUBY
    tool!("rt-record", "-o", "samples.rtf", "-r", 499, "--", "ruby", "--disable-gems", "real.rb", "spin")
    tool!("rt-record", "-o", "calls.rtf", "--trace", "calls,gc,gvl", "--", "ruby", "--disable-gems",
          "real.rb")
    cases = [%w[samples.rtf], %w[samples.rtf --profile wall], %w[calls.rtf]]
    traces = load_traces(*cases)
    cases.zip(traces) { |arguments, trace| assert_costs top(*arguments), trace }
    assert_includes costs(traces[0]), "Object#spin"
    assert_equal(1219, traces[2]["slices"].count { |slice| slice.name == "Object#fib" })
    assert_equal analyze("gc", "calls.rtf")["pause_ns"], slices(traces[2], "gc").sum(&:duration)
  end
end
