# frozen_string_literal: true

require "diff_test_case"

# rt-analyze diff on time.
class DiffTimeTest < DiffTestCase
  def setup
    super
    timed("base.rtf", SHOP)
  end

  def test_a_slower_function_is_named_with_its_path_and_interval
    timed("new.rtf", SHOP.merge(%w[checkout total] => 450, "parse" => 1800, "query" => 200))
    json = compare("regression", "base.rtf", "new.rtf")
    assert_equal [["parse", 900 * MS, 1800 * MS], ["total", 300 * MS, 750 * MS]],
                 pluck(json["regressions"], "name", "base", "new")
    total = json["regressions"].last
    assert_equal %w[<main> checkout total], total["path"]
    assert_in_delta 1.5, total["change"], 0.01
    assert_equal [0, total["low"], 1.5, total["high"]].sort, [0, total["low"], 1.5, total["high"]]
    assert_includes 0.2..0.9, total["detectable"]
    text = tool("rt-analyze", "diff", "base.rtf", "new.rtf").out
    assert_match(/^  total\n    from checkout\n    from <main>$/, text)
    assert_match(/^Shrank.*\n.*\n500 ms +200 ms +-60.0% .* query/, text)
    assert_match(/total value.*^ *0 ns +450 ms +new .* checkout/m, text)
    assert_equal ["total"], regressions("base.rtf", "new.rtf", "--threshold", "120%").map(&:first)
    compare("pass", "base.rtf", "new.rtf", "--ignore", "parse|checkout")
  end

  def test_a_slower_machine_or_a_faster_function_blames_nobody
    compare("pass", "base.rtf", timed("slow.rtf", scaled(SHOP, 1.5)))
    compare("pass", "base.rtf", timed("fast.rtf", SHOP.merge("parse" => 10, "render" => 10)))
    compare("pass", "base.rtf", timed("most.rtf", scaled(SHOP, 0.3).merge("log" => 300)))
  end

  def test_of_two_functions_the_one_that_changed_is_blamed
    timed("two.rtf", { "a" => 2400, "b" => 600 })
    assert_equal ["a"], regressions("two.rtf", timed("new.rtf", { "a" => 4800, "b" => 600 })).map(&:first)
    compare("pass", "two.rtf", timed("new.rtf", { "a" => 1200, "b" => 600 }))
  end

  def test_a_lone_function_is_not_measured_against_a_few_samples
    timed("lone.rtf", { "hot" => 1000, "boot" => 8 })
    json = compare("pass", "lone.rtf", timed("new.rtf", { "hot" => 1250, "boot" => 3 }))
    assert_in_delta 0.25, json["functions"].first["change"], 1e-9
    assert_in_delta 0, json["shift"], 1e-9
    assert_inconclusive(/most of the time/, "lone.rtf", timed("new.rtf", { "hot" => 1750, "boot" => 8 }))
    timed("two.rtf", { "a" => 2400, "b" => 600 })
    json = compare("pass", "two.rtf", timed("new.rtf", { "a" => 3840, "b" => 960 }))
    assert_includes 0.4..0.6, json["shift"]
  end

  def test_the_total_is_always_shown_whatever_the_rates
    files = [timed("a.rtf", { "work" => 100 }, period: 10), timed("b.rtf", { "work" => 110 })]
    assert_inconclusive(/too few samples, 10 of/, *files)
    assert_in_delta 0.1, compare("inconclusive", *files)["total"]["change"], 1e-9
    assert_includes tool("rt-analyze", "diff", *files).out, "100 ms -> 110 ms, +10.0%"
    compare("pass", "base.rtf", timed("coarse.rtf", SHOP, period: 10))
  end

  def test_a_doubled_total_never_passes
    timed("new.rtf", scaled(SHOP, 2))
    assert_inconclusive(/more runs a side/, "base.rtf", "new.rtf")
    compare("inconclusive", "base.rtf", "new.rtf", "--threshold", "500%")
  end

  def test_a_new_function_counts_from_the_floor_up
    assert_equal [["audit", 0, 60 * MS]], regressions("base.rtf", timed("new.rtf", SHOP.merge("audit" => 60)))
    compare("pass", "base.rtf", "new.rtf", "--floor", "3%")
    compare("pass", "base.rtf", timed("new.rtf", SHOP.merge("audit" => 25)))
  end

  # Runs on a machine of these speeds.
  def runs(name, speeds, costs = SHOP)
    join(name, speeds.map.with_index { |speed, index| timed("#{index}-#{name}", scaled(costs, speed)) })
  end

  def test_several_runs_catch_a_uniform_slowdown_unless_they_are_too_noisy
    steady = [0.98, 1.02, 1, 0.99, 1.01]
    runs("a.rtf", steady)
    runs("b.rtf", steady, scaled(SHOP, 4 / 3r))
    name, base, new = regressions("a.rtf", "b.rtf").fetch(0)
    assert_equal ["[total]", 3000 * MS], [name, base]
    assert_in_delta 4000 * MS, new, 3 * MS
    noisy = [0.6, 1.4, 1, 0.75, 1.25]
    compare("pass", runs("c.rtf", noisy), runs("d.rtf", noisy.rotate, scaled(SHOP, 1.3)))
  end

  def test_runs_that_take_turns_cancel_a_drifting_machine
    pairs = [0.6, 0.7, 0.8, 1, 1.2, 1.3, 1.4].map do |speed|
      [timed("a#{speed}.rtf", scaled(SHOP, speed)), timed("b#{speed}.rtf", scaled(SHOP, speed * 1.25))]
    end
    files = %w[a.rtf b.rtf].zip(pairs.transpose).map { |name, parts| join(name, parts) }
    assert_equal ["[total]"], regressions(*files).map(&:first)
  end

  def test_several_runs_see_less_and_measure_their_own_noise
    slower = SHOP.merge("query" => 650)
    compare("pass", "base.rtf", timed("new.rtf", slower))
    files = [runs("a.rtf", [1] * 5), runs("b.rtf", [1] * 5, slower)]
    assert_equal [["query", 500 * MS, 650 * MS]], regressions(*files)
    erratic = [200, 1300, 300, 1100, 350].map { |cost| timed("#{cost}.rtf", SHOP.merge("query" => cost)) }
    compare("pass", "a.rtf", join("b.rtf", erratic))
  end

  def test_a_copy_of_a_run_is_no_second_run
    json = compare("pass", "base.rtf", join("copies.rtf", ["base.rtf"] * 3))
    assert_equal [1, 3000 * MS], [json["new"]["runs"], json["total"]["new"]]
  end

  def test_servers_are_compared_by_share
    timed("short.rtf", SHOP, options: "-d 3 --pid 7")
    timed("long.rtf", scaled(SHOP, 4), options: "-p 7")
    assert_equal "share", compare("pass", "short.rtf", "long.rtf")["basis"]
    timed("brief.rtf", scaled(SHOP.merge("tax" => 900), 0.3), options: "--pid=7")
    assert_equal [["tax", 300 * MS, 270 * MS]], regressions("short.rtf", "brief.rtf")
  end

  def test_shares_lean_to_a_regression_when_half_of_the_functions_move
    timed("server.rtf", { "a" => 1000, "b" => 1000, "c" => 600, "d" => 400 }, options: "-p 7")
    timed("busy.rtf", { "a" => 1290, "b" => 1280, "c" => 260, "d" => 170 }, options: "-p 7")
    assert_equal %w[a b], regressions("server.rtf", "busy.rtf").map(&:first)
    # As long as the first, and a and b take the same time in it.
    timed("idle.rtf", { "a" => 1000, "b" => 1000, "c" => 200, "d" => 130 }, options: "-p 7") do |time|
      sample(time, 3000, ["wait"], state: :blocked)
    end
    compare("pass", "server.rtf", "idle.rtf")
  end

  def test_servers_with_spans_are_compared_per_request
    timed("short.rtf", SHOP, options: "-p 7", requests: 200)
    json = compare("pass", "short.rtf", timed("long.rtf", scaled(SHOP, 3), options: "-p 7", requests: 600))
    assert_equal ["request", 600], [json["basis"], json["new"]["requests"]]
    assert_in_delta 15 * MS, json["total"]["new_compared"], 1
    assert_inconclusive(/total grew/, "short.rtf", timed("slow.rtf", SHOP, options: "-p 7", requests: 90))
  end

  def test_doubtful_captures_are_inconclusive
    slower = SHOP.merge("tax" => 900)
    timed("lossy.rtf", slower) { |time| lost(time, 500, "ring_full") }
    assert_inconclusive(/lost 500 of/, "base.rtf", "lossy.rtf")
    compare("regression", "base.rtf", timed("lossy.rtf", slower) { |time| lost(time, 5, "ring_full") })
    timed("new.rtf", slower) { |time| flush(time) }
    File.binwrite(path("cut.rtf"), File.binread(path("new.rtf"))[0..-10])
    assert_inconclusive(/new capture is damaged/, "base.rtf", "cut.rtf")
    assert_inconclusive(/is cpu and the new capture's is calls/, "base.rtf", calls_capture)
    assert_inconclusive(/base has no traced calls/, "base.rtf", "calls.rtf", "--profile", "call-count")
    assert_inconclusive(/no functions in common/, "base.rtf", timed("other.rtf", { "compile" => 3000 }))
    timed("crash.rtf", SHOP) { |time| process_exit(time, 1) }
    assert_inconclusive(/failed on one side/, "base.rtf", "crash.rtf")
    assert_inconclusive(/too little to time/, "calls.rtf", "calls.rtf")
    assert_inconclusive(/too few samples, 0 of/, "base.rtf", capture("empty.rtf") { finish(1) })
  end

  def test_mistakes_name_their_cure
    { %w[diff base.rtf] => /two captures/, %w[diff base.rtf base.rtf base.rtf] => /join them/,
      %w[diff base.rtf none.rtf] => /can't open none.rtf/, %w[diff - -] => /only once/,
      %w[diff base.rtf base.rtf --json --markdown] => /choose one/,
      %w[diff base.rtf base.rtf --profile alloc] => /--trace alloc/,
      %w[top base.rtf --threshold 5%] => /only to diff/ }.each do |arguments, message|
      assert_fails(message, "rt-analyze", *arguments)
    end
    %w[0.5 -1% nan% 1e9% %].each do |value|
      assert_fails(/such as 10%/, "rt-analyze", "diff", "base.rtf", "base.rtf", "--threshold=#{value}")
    end
  end
end

# rt-analyze diff on counts.
class DiffCountTest < DiffTestCase
  CALLS = %w[--profile call-count].freeze

  def test_one_more_in_a_hundred_is_seen_however_small_its_share
    files = [100, 101].map { |count| counted("#{count}.rtf", { "query" => count, "add" => 20_000 }) }
    assert_equal [["query", 100, 101]], regressions(*files, *CALLS, "--threshold", "0.5%")
    compare("pass", *files, *CALLS, "--threshold", "1%")
    compare("pass", *files.reverse, *CALLS, "--threshold", "0%")
  end

  def test_the_floor_and_loss
    counted("base.rtf", { "query" => 100, "setup" => 1 })
    compare("pass", "base.rtf", counted("new.rtf", { "query" => 100, "setup" => 9 }), *CALLS)
    counted("new.rtf", { "query" => 100, "audit" => 10 })
    assert_equal [["audit", 0, 10]], regressions("base.rtf", "new.rtf", *CALLS)
    counted("new.rtf", { "query" => 100 }) { lost(1, 1, "trace_ring_full") }
    assert_inconclusive(/aren't exact/, "base.rtf", "new.rtf", *CALLS)
    assert_inconclusive(/matches the selection/, "base.rtf", "base.rtf", *CALLS, "--focus", "qeury")
  end

  def polling(name, queries, polls)
    join(name, polls.map { |count| counted("#{count}.rtf", { "query" => queries, "poll" => count }) })
  end

  def test_counts_that_vary_are_judged_by_their_spread
    polling("base.rtf", 100, [40, 90, 50])
    polling("new.rtf", 102, [60, 110, 52])
    assert_equal [["query", 100, 102]], regressions("base.rtf", "new.rtf", *CALLS, "--threshold", "1%")
    polling("new.rtf", 100, [900, 950, 990])
    assert_equal ["poll"], regressions("base.rtf", "new.rtf", *CALLS).map(&:first)
  end

  def allocating(name, events, weight)
    capture(name, period: 0) do
      events.times { alloc(1, "String", %w[<main> load], weight: weight) }
      finish(2)
    end
  end

  def test_sampled_counts_are_not_exact
    options = %w[--threshold 1%]
    compare("regression", allocating("a.rtf", 400, 1), allocating("b.rtf", 420, 1), *options)
    compare("pass", allocating("a.rtf", 400, 50), allocating("b.rtf", 420, 50), *options)
    assert_equal [["load", 20_000, 30_000]], regressions("a.rtf", allocating("b.rtf", 600, 50))
    assert_inconclusive(/lower --alloc-every/, "a.rtf", allocating("b.rtf", 20, 1000))
  end
end

# Which functions are the same, and how their names are shown.
class DiffNamesTest < DiffTestCase
  def frame(name, file, line = 1)
    CaptureScript::Frame.new(name, file, line, file.empty? ? 1 : 0)
  end

  def deployment(name, root, ruby, rack, slow: 300)
    gems = "/opt/#{ruby}/lib/ruby/gems/#{ruby}/gems"
    number = root.sum**3
    timed(name, { frame("helper", "#{root}/util.rb", root.size) => 300,
                  frame("helper", "#{root}/lib/util.rb") => slow,
                  frame("<top (required)>", "#{gems}/rack-#{rack}/lib/version.rb") => 100,
                  frame("<top (required)>", "#{gems}/puma-#{rack}/lib/version.rb") => 700,
                  frame("Set#add", "/opt/#{ruby}/lib/ruby/#{ruby}/set.rb") => 300,
                  frame("Array#each", ruby < "3.4" ? "" : "<internal:array>") => 300,
                  frame("#<Class:0x0000#{number.to_s(16)}>#call", "#{root}/app.rb") => 300,
                  frame("_index_html_erb__#{number}_#{root.size}", "#{root}/index.html.erb") => 300 })
  end

  def test_functions_match_across_folders_and_versions
    join("base.rtf", [1, 2].map { |job| deployment("#{job}.rtf", "/ci/#{job}", "3.1.0", "2.2.8") })
    json = compare("pass", "base.rtf", deployment("new.rtf", "/home/me/shop", "3.4.0", "3.0.1"), "--lines")
    assert_equal [0] * 9, pluck(json["functions"], "change")
    deployment("new.rtf", "/home/me/shop", "3.4.0", "3.0.1", slow: 900)
    assert_equal [["/home/me/shop/lib/util.rb", 300 * MS, 900 * MS]],
                 pluck(compare("regression", "base.rtf", "new.rtf")["regressions"], "file", "base", "new")
  end

  def evaluating(name, files, cost = 600)
    costs = files.to_h { |file| [frame("block", file), cost / files.size] }
    timed(name, SHOP.merge(costs, frame("block", "app.rb") => 300))
  end

  def test_evaluated_code_matches_across_lines_versions_and_redaction
    evaluating("base.rtf", ["(eval at /a/app.rb:3)", "(eval at /a/app.rb:4)"])
    [["(eval at /b/app.rb:4)", "(eval at /b/app.rb:5)"], ["(eval)"], %w[file-2 file-7]].each do |files|
      json = compare("pass", "base.rtf", evaluating("new.rtf", files))
      assert_equal [0], pluck(json["functions"], "change").uniq
    end
    evaluating("new.rtf", ["(eval at /b/app.rb:4)"], 1800)
    assert_match(/ block \(app.rb:4\)$/, tool("rt-analyze", "diff", "base.rtf", "new.rtf").out)
    compare("pass", evaluating("a.rtf", ["<internal:/lib/ruby/3.4.0/x.rb>"]),
            evaluating("b.rtf", ["/lib/ruby/3.4.0/x.rb"]))
  end

  def test_hostile_names_stay_text
    files = [timed("base.rtf", SHOP), timed("new.rtf", SHOP.merge(HOSTILE_NAMES.transform_values { 100 }))]
    assert_equal HOSTILE_NAMES.values.sort, regressions(*files).map(&:first).sort
    [[], ["--markdown"]].each do |options|
      out = tool("rt-analyze", "diff", *files, "-n", "0", *options).out
      assert_predicate out, :valid_encoding?
      refute_match(/[\x00-\x09\x0b-\x1f\u202e]/, out)
      assert_includes out, 'two\x0Alines\x0D'
    end
  end

  def test_markdown_has_every_name_in_a_code_span
    cells = { "Set#|" => '`Set#\|`', "Kernel#`" => "`` Kernel#` ``", "@all <img>" => "`@all <img>`",
              'a\|b' => '`a\x5C\|b`', "`" * 9 => "`#{'\x60' * 9}`" }
    timed("new.rtf", SHOP.merge(cells.to_h { |name, _| [frame(name, "lib/@me|.rb"), 200] }))
    result = tool("rt-analyze", "diff", timed("base.rtf", SHOP), "new.rtf", "--markdown")
    assert_equal 1, result.status
    cells.each_value { |cell| assert_includes result.out, "| #{cell} (`@me\\|.rb`) |\n" }
    assert_includes result.out, "- `Set#|` from `<main>`\n"
    refute_match(/[@<]/, result.out.gsub(/(`+).+?\1/, ""))
  end
end

# The same, on real recordings.
class DiffRecordingTest < DiffTestCase
  PROGRAM = <<~RUBY
    def query(id)
      id
    end

    def spin(seconds)
      stop = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) + seconds
      while Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) < stop
        step = 0
        step += 1 while step < 20_000
      end
    end

    (100 + Integer(ARGV[0])).times { |id| query(id) }
    spin(Float(ARGV[1]))
  RUBY

  # Each recording has a folder of its own, and its lines in other places.
  def record(name, options, *arguments)
    script = path("#{name}/app.rb")
    FileUtils.mkdir_p(File.dirname(script))
    File.write(script, ("# moved\n" * name.size) + PROGRAM)
    command = [RbConfig.ruby, "--disable-gems", script, *arguments]
    tool!("rt-record", "-q", "-o", "#{name}.rtf", *options, "--", *command)
    "#{name}.rtf"
  end

  def test_an_extra_query_fails_and_a_moved_script_does_not
    files = %w[a bb ccc].zip([0, 0, 1]).map { |name, extra| record(name, %w[--trace calls -r 0], extra, 0) }
    options = %w[--profile call-count --threshold 0.5%]
    compare("pass", files[0], files[1], *options)
    assert_equal [["Object#query", 100, 101]], regressions(files[0], files[2], *options)
    assert_inconclusive(/different calls/, files[0], record("d", %w[--trace c-calls -r 0], 0, 0), *options)
  end

  def test_repeated_runs_count_as_runs_and_rotated_pieces_as_one
    repeated = record("a", %w[--repeat 3], 0, 0)
    tool!("rt-record", "-q", "--rotate", "200ms", "-o", "piece.rtf", "--", RbConfig.ruby, "-e", "sleep 0.7")
    pieces = Dir.children(@dir).grep(/^piece/).sort
    assert_operator pieces.size, :>, 1
    json = compare("inconclusive", repeated, join("rotated.rtf", pieces))
    assert_equal ["run", 3, 1], [json["basis"], json["base"]["runs"], json["new"]["runs"]]
    assert_equal 1, compare("inconclusive", repeated, join("shuffled.rtf", pieces.reverse))["new"]["runs"]
    assert_equal "share", compare("inconclusive", repeated, pieces.last)["basis"]
  end

  def test_a_moved_script_is_timed_as_the_same_code
    files = { "a" => 999, "bb" => 1500 }.map { |name, rate| record(name, ["-r", rate], 0, 0.7) }
    json = JSON.parse(tool("rt-analyze", "diff", *files, "--json").out)
    spins = json["functions"].select { |function| function["name"] == "Object#spin" }
    assert_equal ["run", 1], [json["basis"], spins.size]
    assert_operator spins.first.values_at("base", "new").min, :>, 200 * MS
    refute_includes pluck(json["regressions"], "name"), "Object#spin"
  end
end
