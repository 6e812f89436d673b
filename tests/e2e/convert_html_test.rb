# frozen_string_literal: true

require "digest"
require "embedded_test"
require "hit_captures"
require "zlib"

# rt-convert --to html, for captures that fit into the file as they are.
class ConvertHtmlTest < EmbeddedTest
  include HitCaptures

  # Three threads in two processes do a bit of everything for 100 ms, on whole milliseconds, so that ranges
  # often end just where something happens.
  def busy_capture
    random = Random.new(8)
    capture("busy.rtf") do
      stack = -> { Array.new(1 + random.rand(3)) { at("m#{random.rand(4)}", "app.rb", 1 + random.rand(2)) } }
      [[100, 100], [nil, 101], [200, 200]].each do |pid, tid|
        process(pid) if pid
        thread(tid, "t#{tid}")
        (0...100).step(10) do |time|
          span_begin(time, 1, "GET /#{random.rand(2)}")
          call(time, time + 8, "work") do
            alloc(time + 1, %w[String Hash].sample(random: random), stack.call, weight: 1 + random.rand(9))
            span(time + 1, time + 4, "query") do
              call(time + 2, time + 2 + random.rand(3), "m#{random.rand(4)}")
            end
            gc(time + 4, time + 5, stack.call, major: time.zero?)
            malloc(time + 5, 1 + random.rand(999), stack.call)
            syscall(time + 5, time + 6, "read", stack.call)
            probe(time + 6, "app:hit", "", stack.call)
            raised(time + 7, "KeyError", stack.call)
          end
          span_end(time + 9, 1)
          sample(time, time + 10, stack.call, state: CaptureScript::STATES.sample(random: random), count: 7)
        end
        retained(100, "String", stack.call, weight: 3)
        leaked(100, 64, stack.call)
      end
      finish(100)
    end
  end

  def test_every_profile_equals_top_for_any_range_and_threads
    refute_match(/--full/, html(busy_capture))
    assert_equal %w[calls cpu wall call-count alloc retained malloc leaked raise spans syscalls probes],
                 assert_whole("busy.rtf")
    ranges = assert_ranges("busy.rtf", 4, grain: MS) + assert_ranges("busy.rtf", 2)
    assert_equal(*ranges.transpose)

    assert_equal %w[retained leaked], pluck(overview["profiles"].reject { |type| type["timed"] }, "name")
    stock, none = ask(profile_query("retained", [0, 1], [1]), profile_query("wall", nil, []))
    assert_equal [nil, 3], stock.values_at("range", "total")
    assert_equal [0, [-1], [0]], none.values_at("total", "parent", "self")
  end

  def test_the_selection_applies_to_all_of_the_file
    flags = %w[--pid 100 --focus m[12] --ignore m3 --lines --classes]
    html(busy_capture, *flags, "--since", "15ms", "--until", "85ms", "--profile", "alloc", "--title", "Mine")
    shown = overview
    assert_equal ["Mine", 15 * MS, 85 * MS], shown.values_at("title", "begin", "end")
    assert_equal [[100], [100, 101]], [pluck(shown["processes"], "pid"), pluck(shown["threads"], "tid")]
    assert_includes shown["facts"].to_h["selection"], "--since 0.015s --until 0.085s --pid 100 --focus"
    assert_equal "alloc", assert_whole("busy.rtf", *flags, "--since", "15ms", "--until", "85ms").first

    html("busy.rtf", "--thread", "t200")
    assert_top(ask(profile_query("wall", [MS, 50 * MS], [0])).first,
               %w[busy.rtf --profile wall --thread 200 --since 1ms --until 50ms])
  end

  def test_the_overview_equals_info_threads_and_gc
    html(shop_capture)
    shown = overview
    assert_equal ["ruby app.rb", false, true, 0, 1000 * MS, nil, [], [], nil],
                 shown.values_at(*%w[title live complete begin end gc lost warnings comparison])
    assert_equal "abc123", shown["facts"].to_h["commit"]
    assert_equal pluck(analyze("threads", "app.rtf")["threads"],
                       *%w[tid name cpu_ns gc_ns gvl_wait_ns blocked_ns runnable_ns]),
                 pluck(shown["threads"], *%w[tid name cpu gc gvlWait blocked runnable])
    assert_equal [0, 0, 1], pluck(shown["threads"], "process")

    html(busy_capture)
    assert_equal({ "count" => 30, "majorCount" => 3, "pause" => 30 * MS }, overview["gc"])
  end

  def test_a_real_recording
    shop = File.join(ROOT, "samples/shop.rtf")
    html(shop)
    assert_equal %w[cpu wall], assert_whole(shop)
    assert_equal(*assert_ranges(shop, 4).transpose)
    assert_operator File.size(path("out.html")), :<, 300_000
  end

  def test_boxes_are_the_calls_that_were_made
    html(calls_capture)
    assert_equal [["states", "", 1], ["gc", "", 1], ["calls", "", 4],
                  ["calls", "fiber 1", 1], ["calls", "fiber 2", 1]],
                 pluck(overview["lanes"], "kind", "label", "depth")
    whole, part, coarse = ask(detail_query(0, 100, [2, 3]), detail_query(26, 29, [2, 1]),
                              detail_query(0, 100, [3], pixels: 2))
    assert_equal [[["main", 0, 60, 0, 1], ["fib", 10, 40, 1, 1], ["fib", 15, 30, 2, 1],
                   ["[gc]", 20, 25, 3, 1], ["outer", 50, 50, 1, 1], ["inner", 50, 50, 2, 1],
                   ["Enumerator#next", 55, 60, 1, 1],
                   ["main", 80, 100, 0, 1], ["Enumerator#next", 80, 90, 1, 1], ["fib", 90, 95, 1, 1]],
                  [["evens", 60, 65, 0, 1], ["evens", 72, 75, 0, 1]]], boxes(whole)
    assert_equal [[["main", 0, 60, 0, 1], ["fib", 10, 40, 1, 1], ["fib", 15, 30, 2, 1]], []], boxes(part)
    assert_equal [[["evens", 60, 75, 0, 2]]], boxes(coarse)
  end

  def test_narrow_boxes_merge_but_states_keep_their_shares
    html(capture do
      (0...40).step(4) do |time|
        sample(time, time + 1, %w[main think])
        sample(time + 1, time + 4, %w[main wait], state: :blocked)
      end
      finish(40)
    end)
    states, samples = boxes(ask(detail_query(0, 400, [0, 1], pixels: 9)).first)
    assert_equal [["on CPU", 0, 10, 0, 10], ["blocked", 10, 40, 0, 10]], states
    assert_equal [["main", 0, 40, 0, 1], ["[merged]", 0, 40, 1, 20]], samples
  end

  def test_many_short_pauses_never_look_like_a_long_one
    html(capture do
      (0...1000).step(10) { |time| gc(time, time + 1) }
      finish(1000)
    end)
    pauses = boxes(ask(detail_query(0, 1000, [0], pixels: 20)).first).first
    assert_equal((0...1000).step(50).map { |time| ["minor GC (newobj)", time, time + 41, 0, 5] }, pauses)
  end

  def test_threads_without_calls_show_their_samples
    html(capture do
      call(1, 9, "traced")
      sample(0, 10, ["traced"])
      thread(101)
      sample(0, 10, ["sampled"])
      finish(10)
    end)
    assert_equal [[0, "states"], [0, "calls"], [1, "states"], [1, "samples"]],
                 pluck(overview["lanes"], "thread", "kind")
  end

  def test_spans_moments_counters_and_system_calls
    html(traced_capture)
    assert_equal %w[states gvl gc spans spans samples moments counter], pluck(overview["lanes"], "kind")
    all, later = ask(detail_query(0, 10, [1, 2, 3, 4, 6, 7], pixels: 10**6), detail_query(7, 8, [7]))
    gvl, pauses, spans, crossing, moments, counter = boxes(all)
    assert_equal [["holds the GVL", 0, 8, 0, 1], ["blocked", 8, 10, 0, 1]], gvl
    assert_equal [["minor GC (newobj)", 6, 7, 0, 1]], pauses
    assert_equal [["GET /cart", 1, 8, 0, 1], ["query", 1, 4, 1, 1], ["late [unfinished]", 9, 10, 0, 1]], spans
    assert_equal [["other fiber", 5, 9, 0, 1]], crossing
    assert_equal [['warm\x1B', 2, 2, 0, 1, ""],
                  ["log", 3, 3, 0, 1, "two\nlines </script> \\xFF #{'long' * 20}"],
                  ["KeyError", 4, 4, 0, 1, "raised in Cart#total"], ["queue", 5, 5, 0, 3, ""]], moments
    assert_equal [["queue", 5, 5, 0, 2, 1.0 / 3], ["queue", 5, 5, 0, 1, -1e300]], counter
    assert_equal [[["queue", 5, 5, 0, 1, -1e300]]], boxes(later)

    html(syscalls_capture)
    assert_equal [["write", 1, 3, 0, 1, "returned 12 in Log#put (log.rb:4)"],
                  ["write", 4, 10, 0, 1, "failed with EAGAIN in Log#put (log.rb:4)"]],
                 boxes(ask(detail_query(0, 15, [0])).first).first
  end

  # rt-analyze cuts spans to the range first, and then takes two that cross for one inside the other.
  def test_spans_that_cross_stay_apart_in_any_range
    html(traced_capture)
    profile = ask(profile_query("spans", [6 * MS, 7 * MS])).first
    assert_equal({ "GET /cart" => [MS, MS], "other fiber" => [MS, MS] },
                 costs(profile).transform_keys(&:first))
  end

  def test_runs_lie_one_after_another
    capture("late.rtf", start: 5000) do
      thread(300)
      sample(5000, 5020, ["early"], count: 2)
      sample(5020, 5050, ["late"], count: 3)
      finish(5050)
    end
    html(shop_capture, "late.rtf")
    shown = overview
    assert_equal 1050 * MS, shown["end"]
    across, detail = ask(profile_query("wall", [990 * MS, 1030 * MS]),
                         detail_query(0, 1050, [shown["lanes"].size - 1]))
    assert_top(across, %w[app.rtf --profile wall --since 990ms], %w[late.rtf --profile wall --until 30ms])
    assert_equal [[["early", 1000, 1020, 0, 1], ["late", 1020, 1050, 0, 1]]], boxes(detail)
  end

  def test_hostile_names_stay_text_and_only_the_pages_own_code_may_run
    html(hostile_capture)
    profile, shown = ask(profile_query("cpu"), ["overview"])
    expected = ["<main>", *HOSTILE_NAMES.values].each_with_index.to_h { |name, index| [name, index * MS] }
    assert_equal(expected, costs(profile).to_h { |(name), (value)| [name, value] })
    assert_equal "ruby -e \e]0;title\a]]></script>\\xFF", shown["title"]

    page = File.read(path("out.html"))
    assert_includes page, '<title>ruby -e \x1B]0;title\x07]]&gt;&lt;/script&gt;\xFF</title>'
    assert_equal [2, 2], [page.scan(/<script/i).size, page.scan(%r{</script}i).size]
    assert_match(%r{id="embedded-data">[A-Za-z0-9+/=\n]+</script>}, page)
    script, style = %w[script style].map do |tag|
      Digest::SHA256.base64digest(page[%r{<#{tag}>(.*?)</#{tag}>}m, 1])
    end
    assert_equal "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; " \
                 "script-src 'sha256-#{script}'; style-src 'sha256-#{style}'",
                 page[/"Content-Security-Policy" content="(.*?)"/, 1]
  end

  def test_standard_input_gives_the_same_file
    tool!("rt-convert", busy_capture, "--to", "html")
    piped = tool!("rt-convert", "-", "--to", "html", stdin_data: File.binread(path("busy.rtf")),
                                                     binmode: true)
    assert_equal Digest::SHA256.file(path("busy.html")).hexdigest, Digest::SHA256.hexdigest(piped.out)
  end

  def test_a_base_gives_what_diff_says
    { "base" => { "parse" => 100, "gone" => 40 },
      "new" => { "parse" => 200, "added" => 30 } }.each do |side, weights|
      runs = Array.new(2) do |run|
        capture(period: 0) do
          weights.each { |name, count| (count + run).times { alloc(1, "String", ["main", name]) } }
          finish(10)
        end
        File.binread(path("app.rtf"))
      end
      File.binwrite(path("#{side}.rtf"), runs.join)
    end
    html("new.rtf", "--base", "base.rtf")
    comparison = overview["comparison"]
    diff = JSON.parse(tool("rt-analyze", "diff", "base.rtf", "new.rtf", "--json").out)
    assert_equal diff.values_at("verdict", "reasons"), comparison.values_at("verdict", "reasons")
    refute_empty comparison["regressions"]
    assert_equal pluck(diff["regressions"], "name", "base", "new"),
                 pluck(comparison["regressions"], "name", "base", "new")
    sides = [comparison["baseSelf"], comparison["profile"]["self"]].map do |selves|
      costs(comparison["profile"], selves).to_h { |(name), (_, total)| [name, total] }
    end
    assert_equal [{ "main" => 141, "parse" => 100.5, "gone" => 40.5 },
                  { "main" => 231, "parse" => 200.5, "added" => 30.5 }], sides
    assert_equal ["alloc"], assert_whole("new.rtf")
  end

  def test_empty_damaged_and_redacted_captures
    html(capture { finish(0) })
    assert_equal [[], [], [], 0], overview.values_at("threads", "lanes", "profiles", "end")

    tool!("rt-convert", busy_capture, "--to", "rtf", "--redact", "-o", "redacted.rtf")
    html("redacted.rtf")
    assert_top(ask(profile_query("calls")).first, ["redacted.rtf"])

    damaged = File.join(ROOT, "tests/golden/1.0/damaged-payload.rtf")
    assert_match(/warning/, html(damaged))
    shown = overview
    refute shown["complete"]
    assert_match(/\APart of the capture is missing/, shown["warnings"].first)
    refute_empty assert_whole(damaged)

    File.write(path("out.html"), File.read(path("out.html")).sub(/(id="embedded-data">\n.{40}).{8}/, '\1'))
    assert_match(/damaged. Make it again/, overview["error"])
  end

  def test_the_page_says_what_its_profiles_lack
    capture do
      span(1, 2, "whole")
      [3, 4].each { |id| span_end(5, id) }
      sample(0, 10, ["work"])
      finish(10)
    end
    html("app.rtf")
    assert_equal ["Left out 2 spans whose beginning isn't in the capture."], overview["warnings"]

    File.write(path("old.folded"), "main;work 7\n")
    html("app.rtf", "old.folded", "--since", "1ms")
    assert_match(/The count profile has imported stacks without a time/, overview["warnings"].join)
  end

  # Each name is somewhere that one of the options leaves out.
  def test_nothing_stays_of_what_the_selection_removed
    capture do
      thread(100, "main")
      sample(0, 10, %w[shown hidden_early])
      log(5, "hidden log")
      span(6, 7, "hidden span")
      sample(10, 20, %w[shown])
      sample(20, 30, %w[hidden_ignored hidden_callee])
      alloc(30, "HiddenClass", %w[hidden_ignored])
      thread(101, "hidden thread")
      call(11, 12, "hidden_call")
      process(200, "hidden command")
      thread(200)
      counter(15, "hidden counter", 1)
      finish(30)
    end
    words = [[], %w[--thread 100 --since 10ms --ignore _ignored]].map do |selection|
      html("app.rtf", "--classes", *selection)
      data = Zlib.gunzip(File.read(path("out.html"))[/id="embedded-data">(.*?)</m, 1].unpack1("m"))
      data.b.scan(/hidden.?[a-z]+|shown/i).uniq
    end
    assert_equal [11, ["shown"]], [words.first.size, words.last]
  end

  def test_imported_profiles
    imported = File.join(ROOT, "tests/golden/1.4/imported.rtf")
    html(imported)
    assert_includes assert_whole(imported), "wall"
    assert_equal(*assert_ranges(imported, 3).transpose)
  end
end
