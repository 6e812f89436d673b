# frozen_string_literal: true

require "diff_test_case"
require "net/http"
require "puma_cluster"
require "tracing"
require "viewing"

# The viewer on real recordings: its numbers are rt-analyze's, in the file and in rt-view.
class ViewerOfRecordingsTest < TracingTest
  include PumaCluster
  include Viewing

  def test_a_puma_cluster
    record_puma
    in_both_viewers("app.rtf") do
      assert_equal "Summary", screen["view"]
      assert_summary_agrees "app.rtf"
      assert_includes screen["own"].first["name"], "ShopController#"
      step(:press, "2")
      select_range(0.2, 0.7)
      assert_table_agrees "app.rtf", *shown_range
      step(:choose, "#profile", "wall")
      tid = analyze("threads", "app.rtf")["threads"].max_by { |thread| thread["cpu_ns"] }["tid"]
      step(:choose, "#thread", { label: screen["choices"].grep(/\(#{tid}\)/).first })
      assert_table_agrees "app.rtf", "--profile", "wall", "--thread", tid, *shown_range
      step(:press, "Escape", "/")
      step(:type, "shopcontroller#")
      assert_equal analyze("top", "app.rtf", "--profile", "wall", "--focus", "ShopController#")["total"],
                   screen["search-box"]["matched"]
    end
  end

  def test_a_call_trace_with_pauses_and_spans
    record!("-r", 0, "--trace", "calls,gc", "--", RUBY, "--disable-gems", "-rrtrace", fixture("orders"))
    in_both_viewers("app.rtf") do
      assert_summary_agrees "app.rtf", sampled: false
      refute_match(/ran for|of all/, screen["time"]["text"], "the rest of the time is unknown")
      refute_includes columns(screen["own"], "name"), ["Rtrace.span"]
      assert_equal analyze("gc", "app.rtf").values_at("count", "major_count", "pause_ns"),
                   screen["pauses"].values_at("count", "majorCount", "pause")
      step(:click, "#threads tr[data-name=north]")
      lanes = screen["gutter"].drop_while { |row| row != "north" } - ["gvl"]
      assert_equal %w[north gc spans moments counter calls], lanes.first(6)
      assert_table_agrees "app.rtf", "--thread", "north"
      select_range(0.4, 0.9)
      assert_table_agrees "app.rtf", "--thread", "north", *shown_range
      step(:click, "#clear")
      step(:choose, "#profile", "call-count")
      step(:click, "#table tr[data-name='Object#price']")
      assert_equal "Object#price", step(:press, "4")["chosen"]
      assert_includes columns(screen["table"], "name", "self"), ["Object#price", 40]
      assert_equal ["Rtrace.span"], columns(screen["callers"], "name").flatten
    end
  end

  def test_a_live_recording
    input, go = IO.pipe
    source = "def before; burn(0.002); sleep 0.01; end; def after; burn(0.002); sleep 0.01; end
              before until IO.select([$stdin], nil, nil, 0); $stdin.gets
              after until IO.select([$stdin], nil, nil, 0)"
    recorder = background(*recorder("-o", "app.rtf", "--flush", "100ms", "--", *script(source)),
                          in: input, err: path("recorder.log"))
    wait_for_samples
    open_served("app.rtf")
    assert_equal %w[Timeline Live], screen.values_at("view", "live-state")
    go.puts
    look_until("a new method shows") { columns(screen["table"], "name").include?(["Object#after"]) }
    assert_equal 5 * SECOND, screen["window"].reverse.inject(:-)

    paused = step(:click, "#pause")
    look_until("the capture has grown") { screen["recorded"] > paused["recorded"] }
    assert_equal ["Paused", paused["window"]], screen.values_at("live-state", "window")
    assert_equal "Live", step(:press, "p")["live-state"]

    go.close
    assert_equal 0, finish(recorder)
    look_until("the recording has ended") { !screen["live-state"] }
    assert_nil step(:look)["problem"]
    assert_table_agrees "app.rtf"

    stop_server
    step(:press, "w", errors: [/net::ERR_/])
    assert_match(/rt-view/, screen["problem"])
    step(:press, "Enter", errors: [/net::ERR_/])
    assert_empty screen["table"], "the last answer isn't this selection's"
    assert_match(/no answer/, screen["scope"]["text"])
  end

  private

  def record_puma
    start_puma
    booted_workers(2)
    recorder = start_recorder("--pid", @master)
    clients = %w[prices stock export shipping].map do |action|
      Thread.new { Net::HTTP.start("127.0.0.1", @port, nil) { |server| server.get("/#{action}").value } }
    end
    clients.each(&:join)
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder), recorder_log
  end
end

# The viewer on captures whose every box is known.
class ViewerTest < DiffTestCase
  include Viewing

  def tooltip(*fields)
    [screen["tooltip"]["text"].lines.first.chomp, *screen["tooltip"].values_at(*fields)]
  end

  def test_zooming_from_ten_seconds_to_one_call_of_40_ns
    capture(period: 0) do
      call(0, 10_000, "main") do
        100.times do |index|
          call(5000 + Rational(index * 100, MS), 5000 + Rational((index * 100) + 40, MS), "tiny")
        end
      end
      finish(10_000)
    end
    in_both_viewers("app.rtf") do
      step(:press, "2")
      step(:hover, place(5000 * MS, "calls", 1))
      assert_equal ["tiny", 100], tooltip("count")
      assert_match(/Merged: 100 calls/, screen["tooltip"]["text"])
      step(:tap, place(5000 * MS, "calls", 1), 2)
      step(:tap, place((5000 * MS) + 2020, "calls", 1), 2)
      assert_equal ["tiny", (5000 * MS) + 2000, 40], tooltip("begin", "duration")
      assert_in_delta 44, screen["window"].reverse.inject(:-), 0.1
      assert_equal [0, 10_000 * MS], step(:press, "0")["window"]
    end
  end

  def test_mouse_keys_themes_and_the_address
    open_file(shop_capture)
    light = step(:press, "2")["background"]
    step(:hover, place(350 * MS, "samples", 2))
    assert_equal ["Array#sum", 100 * MS], tooltip("duration")
    assert_match(/About 100 ms.*From samples/m, screen["tooltip"]["text"])
    from, to = step(:wheel, place(500 * MS, "samples"), -100, "Control")["window"]
    assert_in_delta 500 * MS, (from + to) / 2, MS
    assert_operator to - from, :<, 700 * MS
    step(:drag, place(500 * MS, "samples"), place(400 * MS, "samples"))
    assert_in_delta from + (100 * MS), screen["window"][0], MS
    assert_operator step(:press, "a")["window"][0], :<, from + (50 * MS)
    assert_in_delta from + (100 * MS), step(:press, "ArrowRight")["window"][0], MS
    step(:click, "#gutter [data-tid='101']")
    assert_table_agrees "app.rtf", "--thread", 101
    step(:click, "#gutter [data-tid='100']", "Shift")
    step(:press, "w", "/", "s", "u", "m")
    before = screen.values_at("table", "scope", "search-box")
    assert_equal before, step(:reload, "search=sum").values_at("table", "scope", "search-box")
    step(:press, "Escape")
    assert_table_agrees "app.rtf", "--pid", 100
    refute_equal light, step(:prefer, "dark")["background"]
    assert_equal light, step(:press, "t")["background"]
    assert_match(/Zoom/, step(:press, "?")["help"])
    assert_nil step(:click, "#help button")["help"]
  end

  def test_the_flame_graph_and_the_table_under_recursion
    open_file(calls_capture)
    step(:press, "3")
    step(:tap, flame_place(0.1, 2))
    step(:hover, flame_place(0.9, 2))
    assert_equal ["fib", 35 * MS, 20 * MS], tooltip("total", "self")
    step(:press, "ArrowDown", "ArrowDown")
    assert_equal ["[gc]", 5 * MS], tooltip("total")
    step(:press, "4")
    assert_table_agrees "calls.rtf"
    assert_equal [["main", 35 * MS], ["fib", 15 * MS]], columns(screen["callers"], "name", "total")
    assert_equal [["fib", 15 * MS], ["[gc]", 5 * MS]], columns(screen["callees"], "name", "total")
    names = columns(step(:click, "#table th:last-child button")["table"], "name")
    assert_equal names.sort, names
  end

  def test_each_kind_of_lane_in_a_small_window
    capture do
      log(2, "warm")
      counter(3, "queue", 7)
      gc(4, 5)
      syscall(6, 8, "read", ["main"], result: 12)
      sample(0, 10, ["main"], state: :gvl_wait)
      finish(10)
    end
    in_both_viewers("app.rtf") do
      step(:press, "2")
      step(:resize, 900, 700)
      { "moments" => [2, /warm/], "counter" => [9, /queue\s+7 since/], "gc" => [4.5, /minor GC.*1.00 ms/m],
        "syscalls" => [7, /read.*2.00 ms.*12/m] }.each do |kind, (time, text)|
        assert_match text, step(:hover, place(time * MS, kind))["tooltip"]["text"]
      end
      assert_equal [6 * MS, 8 * MS], step(:tap, place(7 * MS, "syscalls"))["range"]
    end
  end

  def test_library_frames_fold_and_stacks_invert
    capture do
      gems = Array.new(200) { |index| at("Layer#{index}#call", "/gems/rack-3.0/rack.rb") }
      sample(0, 30, [*gems, "action", *gems.first(5), c_method("IO#read")])
      sample(30, 40, [*gems, "other", c_method("IO#read")])
      finish(40)
    end
    open_file("app.rtf")
    assert_equal [["action", 30 * MS], ["other", 10 * MS]], columns(screen["own"], "name", "own")
    step(:press, "2")
    step(:hover, place(10 * MS, "samples", 1))
    assert_equal ["action"], tooltip
    assert_match(/5 frames folded here, down to IO#read/,
                 step(:hover, place(10 * MS, "samples", 2))["tooltip"]["text"])
    step(:press, "f", "3", "i")
    step(:hover, flame_place(0.9, 1))
    assert_equal ["IO#read", 40 * MS], tooltip("total")
    step(:hover, flame_place(0.5, 3))
    assert_equal ["Layer3#call", 30 * MS], tooltip("total")
  end

  def test_a_gems_own_command_opens_unfolded
    capture do
      gems = Array.new(40) { |index| at("Cop#{index}#call", "/gems/rubocop-1.0/cop.rb") }
      sample(0, 10, [at("<main>", "/usr/bin/bundle"), at("<top (required)>", "/usr/bin/rubocop"), *gems])
      finish(10)
    end
    open_file("app.rtf")
    step(:press, "3")
    step(:hover, flame_place(0.5, 5))
    assert_equal ["Cop2#call", 10 * MS], tooltip("total")
  end

  def test_200_threads_and_a_stack_10_000_deep
    capture do
      sample(0, 10, ["main"] + (["again"] * 9998) + ["leaf"])
      200.times do |index|
        thread(1000 + index, "idle #{index}")
        sample(0, 10, ["nap"], state: :blocked)
      end
      finish(10)
    end
    open_file("app.rtf")
    step(:press, "2", "i")
    assert_table_agrees "app.rtf"
    step(:wheel, place(5 * MS, "samples"), 10_000)
    look_until("the last thread is in view") { screen["gutter"].last == "idle 199" }
    assert_empty screen["gutter"].grep_v(/^idle/)
    assert_operator screen["gutter"].size, :<, 50
  end

  def test_hostile_names_stay_text
    names = ["</script><script>window.injected = 1</script>", "<!--<script>",
             "<img src=x onerror=injected=1>", "__proto__", "constructor"]
    capture(meta: { names[2] => names[0] }) do
      names.each_with_index do |name, index|
        process(100 + index, name)
        thread(100 + index, name)
        sample(0, 10 - index, [at(name, name)])
        span(0, 5, name)
        notice(5, name)
      end
      lost(6, 3, "trace_ring_full")
      finish(10)
    end
    in_both_viewers("app.rtf") do
      assert_equal [names] * 2, (%w[hottest threads].map { |id| columns(screen[id], "name").flatten })
      (names + ["Lost 3 events"]).each { |text| assert_includes screen["caveats"], text }
      step(:press, "2")
      step(:hover, place(2 * MS, "spans"))
      assert_equal names.first(1), tooltip
      step(:press, "4", "/")
      assert_equal [["__proto__"]], columns(step(:type, "__proto__")["table"], "name")
    end
  end

  def test_an_import_claims_only_what_it_holds
    File.write(path("old.folded"), "main;work 3\nmain 1\n")
    open_file("old.folded")
    assert_equal [["work", 3], ["main", 1]], columns(screen["hottest"], "name", "self")
    assert_equal [nil, []], screen.values_at("time", "own")
    refute_match(/Process 0|Lost/, screen["facts"])
    assert_equal ["All threads", "thread"], (screen["choices"].map { |label| label.delete("\u2003") })
  end

  def test_a_hostile_address_neither_hangs_nor_breaks_the_page
    capture do
      sample(0, 10, ["a" * 60])
      finish(10)
    end
    open_file("app.rtf")
    fields = { view: "timeline", search: "/(a+)+b/", window: "#{'9' * 400}-#{'9' * 400}", threads: "0-0-7" }
    step(:open, "#{@origin}##{URI.encode_www_form(fields)}")
    assert_match(/^no \(/, screen["search-box"]["text"])
    assert_equal [0, 10 * MS], screen["window"]
    assert_table_agrees "app.rtf"
  end

  def test_a_comparison
    counted("base.rtf", { "render" => 100, "load" => 200, "gone" => 50 })
    counted("new.rtf", { "render" => 300, "load" => 200 })
    in_both_viewers("new.rtf", "--base", "base.rtf", "--profile", "call-count") do
      assert_equal %w[Comparison regression], screen.values_at("view", "outcome")
      assert_equal regressions("base.rtf", "new.rtf", "--profile", "call-count"),
                   columns(screen["regressions"], "name", "base", "new")
      assert_equal [["render", 100, 300, 200], ["gone", 50, 0, -50]],
                   columns(screen["diff-table"], "name", "base", "new", "change").values_at(0, -1)
      step(:hover, flame_place(0.3, 2, "#diff-flame"))
      assert_equal ["render", 100, 300], tooltip("base", "new")
    end
  end
end
