# frozen_string_literal: true

require "capture_reader"
require "hit_captures"
require "offline_test"

# rt-convert --to jsonl: against the second reader of captures, against rt-analyze, and through jq.
class ConvertJsonlTest < OfflineTest
  include HitCaptures

  COMMON = %w[kind run time_ns unix_us pid tid thread thread_key].freeze
  DESCRIPTIONS = %w[run process thread damage].freeze
  # A key, and the second reader's field that it has to equal wherever both exist.
  FIELDS = { "duration_ns" => :duration, "mark_ns" => :mark, "sweep_ns" => :sweep, "cycle" => :cycle,
             "bytes" => :bytes, "count" => :count, "frames" => :frames, "calls" => :calls,
             "branches" => :branches, "omitted" => :omitted, "offset" => :offset, "depth" => :depth,
             "source_offset" => :from_offset, "target_offset" => :to_offset, "result" => :result,
             "unfinished" => :unfinished, "reason" => :reason, "class" => :class, "error" => :error,
             "name" => :name, "text" => :text, "arguments" => :arguments, "command" => :command,
             "amount" => :value, "primary" => :primary, "state" => :state, "span" => :id,
             "fiber" => :fiber }.freeze
  STACKS = { "stack" => :stack, "place" => :place, "source" => :from, "target" => :to }.freeze

  def lines(*arguments)
    text = tool!("rt-convert", *arguments, "--to", "jsonl", "-o", "-").out
    assert_predicate text, :valid_encoding?
    text.lines.map { |line| JSON.parse(line) }
  end

  def of_kind(lines, kind)
    lines.select { |line| line["kind"] == kind }
  end

  def sum_by(lines, key, &block)
    sums = lines.group_by(&block).transform_values { |all| all.sum { |line| line.fetch(key, 1) } }
    sums.reject { |_, sum| sum.zero? }
  end

  def goldens
    Dir[File.join(ROOT, "tests/golden/*/*.rtf")].grep_v(/newer-major|required-feature|deep/).sort
  end

  # { kind => its own keys }, from the manual's table.
  def documented_keys
    table = File.read(File.join(ROOT, "docs/jsonl.md"))[/^## Kinds.*?^## /m]
    table.scan(/^\| (`.*?) \| (.*?) ?\|/).flat_map do |kinds, keys|
      kinds.scan(/`(\w+)`/).flatten.product([keys.scan(/`(\w+)`/).flatten])
    end.to_h
  end

  def test_every_kind_has_its_documented_keys_and_each_key_one_type
    all = lines(*goldens)
    keys = documented_keys
    assert_equal keys.keys.sort, pluck(all, "kind").uniq.sort
    assert_empty analyze("info", goldens.last)["events"].keys - keys.keys
    all.map { |line| [line["kind"], line.keys] }.uniq.each do |kind, found|
      assert_equal (COMMON + keys[kind]).sort, found.sort, kind
    end
    types = all.flat_map do |line|
      line.compact.map do |key, value|
        [key, (value == true ? false : value).class]
      end
    end
    assert_equal({}, types.uniq.group_by(&:first).reject { |_, found| found.one? })
  end

  def test_the_second_reader_finds_the_same_events
    need system("zstd --version", out: File::NULL), "zstd"
    goldens.grep(%r{/1\.4/|1\.0/(damaged|missing|cut|plain)}).each do |file|
      capture = CaptureReader.read(file)
      all = lines(file)
      assert_equal capture.damage.map(&:to_s), pluck(of_kind(all, "damage"), "reason"), file
      expected = capture.events.reject { |event| event.fields[:restated] }
      found = all.reject { |line| DESCRIPTIONS.include?(line["kind"]) || line["restated"] }
      assert_equal expected.map { |event| event.kind.to_s }, pluck(found, "kind"), file
      capture.runs.first.start = analyze("info", file)["run_details"].first["start_ns"]
      expected.zip(found) { |event, line| check_line(capture.runs.first, event, line) }
    end
  end

  def check_line(run, event, line)
    assert_equal run.id, line["run"]
    check_time(run, event, line) unless line["part"] || line["source"] || event.fields[:timed] == false
    assert_equal event.thread.tid, line["tid"] if event.thread&.tid&.positive?
    assert_equal event[:method].name, line["name"] if event.kind == :call
    weight = line[event.kind == :sample ? "duration_ns" : "count"]
    assert_equal event[:weight], weight if event.fields[:weight]
    FIELDS.each do |key, field|
      value = event.fields[field].to_s
      assert_equal value, line[key].to_s, line if !line[key].nil? && value.valid_encoding? && !value.empty?
    end
    STACKS.each do |key, field|
      next unless event.fields[field]&.any?

      assert_equal event[field].map(&:name), line[key] - ["[gc]", "[gvl wait]"]
    end
  end

  def check_time(run, event, line)
    assert_equal [event.moment - run.start, (if run.wall_origin&.positive?
                                               (run.wall_origin + event.moment) / 1000
                                             end)],
                 line.values_at("time_ns", "unix_us")
  end

  def test_counts_equal_those_of_info
    goldens.grep(%r{/1\.[04]/}).each do |file|
      events = lines(file).reject { |line| DESCRIPTIONS.include?(line["kind"]) || line["restated"] }
      counts = sum_by(events, "none") { |line| line["kind"] }
      counts["unknown"] ||= 1 if of_kind(events, "amount").any? { |line| line["profile"].nil? }
      counts["sample"] &&= of_kind(events, "sample").sum { |line| line["count"] }
      assert_equal analyze("info", file)["events"].select { |_, count| count.positive? }, counts.compact, file
    end
  end

  SELECTIONS = [[], %w[--since 5ms --until 62ms], %w[--since 123ms --until 655ms], %w[--thread worker],
                %w[--pid 1 --lines], %w[--focus Cart|write|fib --ignore gc|Log]].freeze

  def test_sums_equal_the_profiles_under_any_selection
    files = [shop_capture, objects_capture, syscalls_capture, probes_capture,
             File.join(ROOT, "tests/golden/1.4/native.rtf")]
    SELECTIONS.each do |selection|
      all = lines(*files, *selection)
      { "wall" => %w[sample duration_ns], "alloc" => %w[alloc count], "retained" => %w[retained count],
        "raise" => %w[raise count], "malloc" => %w[malloc bytes], "leaked" => %w[leaked bytes],
        "syscalls" => %w[syscall none], "probes" => %w[probe none] }.each do |profile, (kind, key)|
        sums = sum_by(of_kind(all, kind), key) { |line| line["stack"] }
        expected = folded(*files, *selection, "--profile", profile).map do |stack, sum|
          { stack: stack, sum: sum }
        end
        assert_equal sum_by(expected, :sum) { |row| row[:stack][0..(key == "none" ? -2 : -1)] }, sums,
                     "#{profile} #{selection}"
      end
    end
  end

  def test_calls_and_pauses_under_any_selection
    calls_capture
    SELECTIONS.first(2).push(%w[--focus fib], %w[--ignore outer|next]).each do |selection|
      all = lines("calls.rtf", *selection)
      counts = top("calls.rtf", "--profile", "call-count", *selection).transform_values(&:first)
      assert_equal counts.reject { |_, count| count.zero? },
                   sum_by(of_kind(all, "call"), "none") { |line| line["name"] }
      assert_equal analyze("gc", "calls.rtf", *selection)["pause_ns"],
                   pluck(of_kind(all, "gc"), "duration_ns").sum
    end
    assert_equal [["fib", "fib", 2, "0", 15 * MS], ["fib", "main", 1, "0", 30 * MS],
                  ["inner", "outer", 2, "0", 0], ["outer", "main", 1, "0", 0],
                  ["evens", nil, 0, "7", 15 * MS], ["odds", nil, 0, "8", 15 * MS],
                  ["Enumerator#next", "main", 1, "0", 35 * MS], ["fib", "main", 1, "0", 5 * MS],
                  ["main", nil, 0, "0", 100 * MS]],
                 pluck(of_kind(lines("calls.rtf"), "return"), "name", "caller", "depth", "fiber",
                       "duration_ns")
  end

  # Three pieces in a file each, with a call, a span and a state that last through all of them.
  def pieces
    capture("whole.rtf", period: 0) do
      state(1, :cpu)
      enter(2, "main")
      span_begin(3, (2**64) - 1, "request")
      [10, 20].each do |time|
        retained(time, "String", ["main"], weight: time)
        next_piece(time)
      end
      span_end(24, (2**64) - 1)
      leave(25)
      finish(30)
    end
    bytes = File.binread(path("whole.rtf"))
    starts = chunk_starts(bytes).select { |start| bytes.getbyte(start + 48).anybits?(2) } << bytes.size
    starts.each_cons(2).map do |from, to|
      "#{from}.rtf".tap do |name|
        File.binwrite(path(name), bytes[from...to])
      end
    end
  end

  def test_what_is_restated_is_written_only_where_it_is_news
    first, second, third = pieces
    whole = lines(first, second, third)
    assert_equal %w[run process thread thread_state call span_begin end retained end span_end return end],
                 pluck(whole, "kind")
    assert_equal [["18446744073709551615", "request", 21 * MS]],
                 pluck(of_kind(whole, "span_end"), "span", "name", "duration_ns")
    assert_equal [[23 * MS], [20]],
                 [pluck(of_kind(whole, "return"), "duration_ns"), pluck(of_kind(whole, "retained"), "count")]
    assert_equal [10], pluck(of_kind(lines("whole.rtf", "--until", "15ms"), "retained"), "count")

    alone = lines(third)
    assert_equal %w[call_stack span_begin thread_state], pluck(alone.select do |line|
                                                                 line["restated"]
                                                               end, "kind").sort
    assert_equal [[4 * MS, -17 * MS, 21 * MS]],
                 pluck(of_kind(alone, "span_end"), "time_ns", "begin_ns", "duration_ns")
    gapped = lines(first, third)
    assert_equal [["missing", third]], pluck(of_kind(gapped, "damage"), "reason", "file")
    [alone, gapped].each do |all|
      assert_equal [["main", nil]], pluck(of_kind(all, "return"), "name", "duration_ns")
    end
  end

  def test_a_loss_forgets_open_calls_and_is_never_selected_away
    capture(period: 0) do
      enter(1, "main")
      lost(2, 9, "ring_full", thread: 1)
      leave(3)
      thread(101)
      mark(4, "before its name")
      flush(5)
      rename(101, "late")
      finish(10)
    end
    assert_equal [[nil, nil]], pluck(of_kind(lines("app.rtf"), "return"), "name", "duration_ns")
    assert_equal [["run", nil], ["process", nil], %w[thread late], %w[lost main], %w[mark late],
                  ["end", nil]],
                 pluck(lines("app.rtf", "--thread", "late"), "kind", "thread")
  end

  def test_a_kernel_stack_is_selected_with_its_parts
    kernel_capture
    { [] => [10, 20, 30], %w[--focus do_sys_open --since 15ms --until 22ms] => [20], %w[--focus lookup] => [],
      %w[--ignore Config] => [] }.each do |selection, times|
      all = lines("kernel.rtf", *selection).select { |line| line["group"] }
      assert_equal(times.flat_map { |time| [time * MS] * 6 }, pluck(all, "time_ns"))
      assert_equal ["do_sys_open"] * times.size, pluck(of_kind(all, "kernel_stack"), "name")
    end
  end

  def jq(filter, file)
    result = execute("jq", "-cs", filter, file)
    assert_equal 0, result.status, result.err
    JSON.parse(result.out)
  end

  def test_jq_reads_names_and_numbers_exactly
    need system("jq --version", out: File::NULL), "jq"
    tool!("rt-convert", hostile_capture, traced_capture, "-o", "all.jsonl")
    assert_equal HOSTILE_NAMES.values + ["Cart#total"],
                 jq('map(select(.kind == "sample").stack[-1])', "all.jsonl")
    assert_equal [{ "k\e\"" => "v\n\\xFF" }, {}], jq('map(select(.kind == "run").meta)', "all.jsonl")
    assert_equal [0.1, 1.0 / 3, -1e300, "NaN", "Infinity", "-Infinity"],
                 jq('map(select(.kind == "counter") | .value // .text)', "all.jsonl")
    assert_equal File.readlines(path("all.jsonl")).map { |line| JSON.parse(line) }, jq(".", "all.jsonl")
    refute_match(/[\x00-\x09\x0b-\x1f]/, File.read(path("all.jsonl")))
  end

  def test_pipes_refusals_and_bounded_memory
    piped = tool!("rt-convert", "-", "--to", "jsonl", stdin_data: File.binread(path(objects_capture)),
                                                      binmode: true)
    assert_equal(lines("objects.rtf"), piped.out.lines.map { |line| JSON.parse(line) })
    assert_fails(/--profile doesn't apply to jsonl.*"kind"/, "rt-convert", "objects.rtf", "-t", "jsonl",
                 "--profile", "alloc")
    assert_fails(/--classes doesn't apply to jsonl/, "rt-convert", "objects.rtf", "-t", "jsonl", "--classes")
    refute File.exist?(path("objects.jsonl"))
    assert_fails(%r{can't write /dev/full}, "rt-convert", "objects.rtf", "-t", "jsonl", "-o", "/dev/full")

    capture(period: 0) do
      frames(%w[a b c])
      many_calls(0, 200_000, Rational(1, 1000), 3)
      finish(2000)
    end
    convert = "#{program('rt-convert')} app.rtf --to jsonl --max-memory 24M -o -"
    assert_equal ["400004", ""], execute("sh", "-c", "#{convert} | wc -l").to_a.first(2).map(&:strip)
    assert_empty execute("sh", "-c", "#{convert} | head -n 1").err
  end
end
