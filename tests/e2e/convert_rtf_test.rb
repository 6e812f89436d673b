# frozen_string_literal: true

require "offline_test"
require "rewriting"

# rt-convert --to rtf: cutting, merging, repairing and fitting captures whose contents are known.
class ConvertRtfTest < OfflineTest
  include Rewriting

  CALLS = { profiles: %w[calls call-count] }.freeze
  ALL = { profiles: %w[cpu wall calls call-count] }.freeze

  # 400 ms in 8 chunks and 4 epochs. A server answers a request every 50 ms, while a thread waits throughout.
  def server_capture(name = "server.rtf")
    capture(name, epoch: 100) do
      server = thread(100, "server")
      enter(0, "serve")
      idle = thread(101, "idle")
      enter(0, "wait")
      fiber(0, 5)
      enter(0, c_method("Kernel#sleep"))
      state(0, :blocked)
      (0...400).step(50) do |time|
        on(server)
        state(time, :cpu)
        span(time + 5, time + 40, "GET /#{time % 100}") do
          call(time + 5, time + 40, "handle") { gc(time + 20, time + 25, ["handle"], mark: 3, sweep: 1) }
        end
        state(time + 40, :gvl_wait)
        sample(time, time + 50, %w[serve handle], count: 5)
        on(idle)
        sample(time, time + 50, ["wait"], state: :blocked, count: 5)
        flush(time + 50)
      end
      finish(400)
    end
  end

  def golden(name)
    File.join(ROOT, "tests/golden", name)
  end

  # The bytes of each chunk.
  def chunks_of(name)
    bytes = File.binread(path(name))
    (chunk_starts(bytes) + [bytes.size]).each_cons(2).map { |from, to| bytes[from...to] }
  end

  def write(name, chunks)
    File.binwrite(path(name), chunks.join)
    name
  end

  def test_a_copy_has_the_same_events_and_only_its_owner_reads_it
    [shop_capture, calls_capture, objects_capture, traced_capture, hostile_capture].each do |name|
      copy = rewrite(name)
      assert_equal 0o600, File.stat(path(copy)).mode & 0o777
      assert_empty @said
      keys = %w[events meta system lost notices duration_ns end_reason processes]
      assert_equal analyze("info", name).slice(*keys), analyze("info", copy).slice(*keys)
      assert_equal File.read(convert("chrome", name)), File.read(convert("chrome", copy))
    end
  end

  def test_cuts_samples_by_time_thread_and_process
    shop_capture
    [%w[--since 333ms --until 777ms], %w[--until 425ms], %w[--thread worker], %w[--pid 1 --since 0.42],
     %w[--pid 200], %w[--thread 100 --since 1001ns]].each do |selection|
      assert_cuts_alike("app.rtf", *selection)
    end
    cut = rewrite("app.rtf", "--thread", "worker", "--since", "100ms", "--until", "300ms")
    assert_equal [200 * MS, "cut"], analyze("info", cut).values_at("duration_ns", "end_reason")
    assert_equal %w[cut-start cut-end cut-threads], edits(cut)
    refute_match(/child\.rb|Shop::Cart/, plain_bytes(cut))
  end

  def test_restates_open_calls_and_fibers
    calls_capture
    [[12, 58], [62, 74], [66, 100], [72, 75], [50, 51]].each do |from, to|
      assert_cuts_alike("calls.rtf", "--since", "#{from}ms", "--until", "#{to}ms", **CALLS)
    end
  end

  def test_cuts_across_chunks_and_epochs
    server_capture
    [[42, 143], [60, 195], [100, 200], [145, 400], [50, 90]].each do |from, to|
      assert_cuts_alike("server.rtf", "--since", "#{from}ms", "--until", "#{to}ms", **ALL)
    end
    assert_cuts_alike("server.rtf", "--thread", "idle", "--since", "310ms", **ALL)
    twice = rewrite(rewrite("server.rtf", "--since", "42ms"), "--since", "100ms")
    assert_equal reports("server.rtf", "--since", "142ms", **ALL), reports(twice, **ALL)
  end

  def test_a_span_and_a_pause_on_the_edge_are_clipped_and_counted
    server_capture
    cut = assert_cuts_alike("server.rtf", "--since", "72ms", "--until", "124ms", commands: [], **ALL)
    assert_match(/spans \(1\) and GC pauses \(2\)/, @said)
    assert_equal [1, 7 * MS], analyze("gc", cut).values_at("count", "pause_ns")
    assert_equal({ "GET /50" => 18, "GET /0 [unfinished]" => 19 }, stacks_in_ms(cut, "--profile", "spans"))
  end

  def test_cuts_objects
    objects_capture
    options = { profiles: %w[alloc raise retained] }
    assert_cuts_alike("objects.rtf", "--thread", "worker", **options)
    assert_cuts_alike("objects.rtf", "--since", "4ms", **options)
    cut = rewrite("objects.rtf", "--until", "10ms")
    assert_includes edits(cut), "dropped-retained"
    assert_fails(/needs a list of retained objects/, "rt-analyze", "top", cut, "--profile", "retained")
  end

  def test_keeps_losses_notices_and_a_thread_s_earlier_name
    capture do
      thread(100, "early")
      enter(0, "outer")
      lost(5, 7, "ring_full", thread: 1)
      notice(5, "beware")
      flush(10)
      rename(100, "late")
      call(20, 30, "inner")
      finish(40)
    end
    cut = assert_cuts_alike("app.rtf", "--thread", "early", "--since", "8ms", **CALLS)
    assert_equal({ "[lost]" => 22, "[lost];inner" => 10 }, stacks_in_ms(cut))
    assert_equal [{ "ring_full" => 7 }, ["beware"]], analyze("info", cut).values_at("lost", "notices")
    assert_equal stacks_in_ms("app.rtf"), stacks_in_ms(rewrite("app.rtf"), "--thread", "early")
  end

  def test_runs_stay_runs
    merged = rewrite(shop_capture, "-", stdin_data: File.binread(path(server_capture)), binmode: true)
    assert_equal 2, analyze("info", merged)["runs"]
    assert_equal reports("app.rtf", "server.rtf"), reports(merged)
  end

  def test_parts_of_a_run_become_one_in_any_order_with_no_event_twice
    chunks = chunks_of(server_capture)
    merged = rewrite(write("late.rtf", chunks[2..]), write("early.rtf", chunks[0..4]), "late.rtf")
    assert_equal reports("server.rtf", **ALL), reports(merged, **ALL)
    facts = %w[runs events lost]
    assert_equal analyze("info", "server.rtf").slice(*facts), analyze("info", merged).slice(*facts)
  end

  def test_an_intact_copy_makes_up_for_a_damaged_one
    FileUtils.cp(path(server_capture), path("damaged.rtf"))
    damage_chunk("damaged.rtf", 2)
    merged = rewrite("damaged.rtf", "server.rtf")
    assert_equal reports("server.rtf", **ALL), reports(merged, **ALL)
    assert_empty analyze("info", merged)["lost"]
  end

  def test_a_repair_reports_what_the_damaged_capture_does_and_says_what_is_missing
    chunks = chunks_of(server_capture)
    [0, 2, 3].each do |number|
      damage_chunk(write("damaged.rtf", chunks), number)
      repaired = assert_cuts_alike("damaged.rtf", **ALL)
      assert_match(/fails its checksum/, @said)
      assert_equal({ "missing_chunks" => 1 }, analyze("info", repaired)["lost"])
      assert_equal ["repaired"], edits(repaired)
      assert_match(/was repaired/, tool("rt-analyze", "diff", "server.rtf", repaired).out)
      assert_includes top(repaired).keys, "[lost]" if number.even?
    end
    assert_match(/from 0.150 s to 0.200 s missing/, analyze("info", "out3.rtf")["notices"].join)
  end

  # Samples make a chunk's time begin before the events at the end of the chunk before it.
  def test_a_repair_is_exact_where_an_epoch_ends_the_unknown_calls
    capture(epoch: 30) do
      enter(0, "outer")
      fiber(1, 7)
      enter(1, "inner")
      [10, 20].each { |time| flush(time) }
      enter(21, "late")
      gc(26, 28)
      leave(29)
      flush(30)
      sample(25, 40, ["outer"])
      finish(40)
    end
    chunks = chunks_of("app.rtf")
    [1, 2].each { |lost| assert_cuts_alike(write("gap.rtf", chunks - [chunks[lost]]), **CALLS) }
  end

  def test_finishes_an_unfinished_capture
    chunks = chunks_of(server_capture)
    facts = analyze("info", assert_cuts_alike(write("cut.rtf", chunks[0..2] + [chunks[3][0, 90]]), **ALL))
    assert_equal ["repaired", 150 * MS], facts.values_at("end_reason", "duration_ns")
    assert_match(/no end record/, facts["notices"].join)
  end

  def test_golden_captures
    Dir[golden("*/*.rtf")].grep_v(/newer-major|required-feature/).each do |name|
      copy = rewrite(name)
      assert_equal ranking(name), ranking(copy), name
      assert_equal reports(name, profiles: []), reports(copy, profiles: []), name
    end
    assert_fails(/newer/, "rt-convert", golden("1.0/newer-major.rtf"), "-o", "new.rtf")
    refute_path_exists path("new.rtf")
  end

  def test_counts_events_of_unknown_kinds
    unknown = analyze("info", golden("1.0/newer-minor.rtf"))["events"]["unknown"]
    copy = rewrite(golden("1.0/newer-minor.rtf"))
    assert_match(/left out #{unknown} events/, @said)
    assert_match(/left out #{unknown} events/, analyze("info", copy)["notices"].join)
  end

  def samples_capture
    capture do
      frames(Array.new(200) { |number| "method#{number}" })
      thread(100, "main")
      many_stacks(5000, 1, 6, 200)
      finish(5000)
    end
  end

  def text_capture
    names = File.read(__FILE__).lines.map(&:strip).reject(&:empty?).first(150)
    capture do
      names.each_with_index { |name, time| sample(time, time + 1, [name]) }
      finish(150)
    end
  end

  def test_a_cut_is_compressed_as_a_recording_is
    text_capture
    usual, fast, fitted, small = [[], %w[--level 3], %w[--max-size 1M], %w[--level 9]].map do |options|
      File.size(path(rewrite("app.rtf", "--since", "1ms", *options)))
    end
    assert_equal [fast, small], [usual, fitted]
    assert_operator small, :<, fast
  end

  def test_a_size_limit_tries_compression_first
    text_capture
    sizes = [1, 19].map { |level| File.size(path(rewrite("app.rtf", "--level", level))) }
    assert_operator sizes[1], :<, sizes[0]
    fitted = rewrite("app.rtf", "--level", 1, "--max-size", sizes[1])
    assert_empty @said
    assert_equal ranking("app.rtf"), ranking(fitted)
  end

  def test_a_size_limit_drops_the_oldest_time
    fitted = rewrite(samples_capture, "--max-size", "10K")
    assert_includes (7000..10_240), File.size(path(fitted))
    facts = analyze("info", fitted)
    [@said, facts["notices"].join].each { |text| assert_match(/dropped the oldest .* of 5.00 s/, text) }
    assert_equal ranking("app.rtf", "--since", "#{(5000 * MS) - facts['duration_ns']}ns"), ranking(fitted)
    assert_fails(/nothing fits in 100 B/, "rt-convert", "app.rtf", "-o", "new.rtf", "--max-size", 100)
    refute_path_exists path("new.rtf")
  end

  def test_refuses_what_it_would_have_to_ignore
    shop_capture
    [%w[--focus x], %w[--ignore x], %w[--profile cpu], %w[--lines], %w[--classes], %w[--full], %w[--reverse],
     %w[--title x]].each do |option|
      assert_fails(/#{option[0]} doesn't apply to rtf/, "rt-convert", "app.rtf", "-o", "new.rtf", *option)
    end
    { %w[--to rtf] => /needs a name/, %w[--to folded --redact] => /--redact applies only to --to rtf/,
      %w[-o app.rtf] => /won't be overwritten/, %w[-o new.rtf --level 20] => /from 1 to 19/,
      %w[-o new.rtf --since 5] => /nothing matches/, %w[-o new.rtf --thread x] => /nothing matches/,
      %w[--to rtf -o /dev/full] => /No space left/ }.each do |arguments, message|
      assert_fails(message, "rt-convert", "app.rtf", *arguments)
    end
  end
end
