# frozen_string_literal: true

require "offline_test"

# rt-analyze's commands and the selection options, on samples.
class AnalyzeTest < OfflineTest
  def thread_times(*arguments)
    analyze("threads", *arguments)["threads"].map do |thread|
      times = CaptureScript::STATES.map { |state| thread["#{state}_ns"] / MS }
      thread.values_at("pid", "tid", "name") + times
    end
  end

  def total_ms(*arguments)
    Rational(analyze("top", *arguments)["total"], MS)
  end

  def test_info
    info = analyze("info", shop_capture)
    assert_equal ["1.5", true, 1, 1000 * MS],
                 info.values_at("format_version", "complete", "runs", "duration_ns")
    assert_equal [{ "commit" => "abc123" }, { "host" => "testhost" }, {}],
                 info.values_at("meta", "system", "lost")
    processes = pluck(info["processes"], "pid", "namespace_pid", "command", "exit_code")
    assert_equal [[100, 1, "ruby app.rb", nil], [200, 200, "ruby child.rb", 7]], processes
    assert_equal "ruby 3.1.2", info["processes"][0]["runtime"]
    assert_equal [300, 0, 0], info["events"].values_at("sample", "call", "return")
    assert_equal ["2023-11-14T22:13:20Z", "the script ended"],
                 info["run_details"][0].values_at("started", "end_reason")
    text = tool!("rt-analyze", "info", "app.rtf").out
    ["100 Hz", "300 sample", "100 (1 in its namespace)  ruby app.rb", "exited with 7",
     "commit: abc123"].each do |fact|
      assert_includes text, fact
    end
  end

  def test_top
    report = analyze("top", shop_capture)
    assert_equal ["cpu", "nanoseconds", 700 * MS, 70], report.values_at("profile", "unit", "total", "count")
    assert_equal [["Shop::Cart#total", "shop/cart.rb", 300 * MS, 450 * MS],
                  ["Array#sum", "", 300 * MS, 300 * MS],
                  ["[gc]", "", 50 * MS, 50 * MS], ["[unknown]", "", 50 * MS, 50 * MS],
                  ["<main>", "app.rb", 0, 450 * MS], ["Worker#run", "app.rb", 0, 200 * MS]],
                 pluck(report["functions"], "name", "file", "self", "total")
    assert_equal <<~TEXT, tool!("rt-analyze", "top", "app.rtf", "-n", 2).out
      CPU time: 700 ms in 70 samples

        SELF          TOTAL         FUNCTION          FILE
      300 ms  42.9%  450 ms  64.3%  Shop::Cart#total  shop/cart.rb
      300 ms  42.9%  300 ms  42.9%  Array#sum

      4 more; -n 0 lists all.
    TEXT
  end

  def test_one_name_in_two_files_is_two_functions
    mains = analyze("top", shop_capture, "--profile", "wall")["functions"].select do |row|
      row["name"] == "<main>"
    end
    assert_equal [["app.rb", 1000 * MS], ["child.rb", 950 * MS]], pluck(mains, "file", "total")
  end

  def test_recursion_counts_once
    capture do
      sample(0, 10, %w[a b a b a])
      sample(10, 30, %w[a b])
      finish(30)
    end
    assert_equal({ "a" => [10 * MS, 30 * MS], "b" => [20 * MS, 30 * MS] }, top("app.rtf"))
  end

  def test_categories
    capture do
      gems = "/usr/lib/ruby/gems/3.1.0/gems"
      sample(0, 1, [at("app", "/srv/shop/gems/billing/tax.rb"), at("gem", "#{gems}/rack-3.0.8/lib/rack.rb"),
                    at("stdlib", "/usr/lib/ruby/3.1.0/set.rb"), c_method("c")])
      finish(1)
    end
    assert_equal [%w[c c], %w[app app], %w[gem gem], %w[stdlib stdlib]],
                 pluck(analyze("top", "app.rtf")["functions"], "name", "category")
  end

  def test_threads_add_up_to_wall
    assert_equal [[100, 100, "main", 400, 50, 0, 500, 50], [100, 101, "worker", 200, 0, 450, 350, 0],
                  [200, 200, "", 50, 0, 0, 950, 0]], thread_times(shop_capture)
    assert_equal 3000, total_ms("app.rtf", "--profile", "wall")
    assert_equal [[100, 101, "worker", 100, 0, 0, 350, 0]],
                 thread_times("app.rtf", "--thread", 101, "--since", "550ms")
    assert_match(/^100  101  1.00 s +200 ms +- +450 ms +350 ms +-  worker$/,
                 tool!("rt-analyze", "threads", "app.rtf").out)
  end

  def test_states_come_from_events_when_nothing_was_sampled
    capture(period: 0, epoch: 10) do
      state(0, :cpu)
      flush(15)
      gc(10, 20, ["allocate"])
      state(30, :blocked)
      state(70, :gvl_wait)
      state(75, :cpu)
      thread_exit(90)
      finish(100)
    end
    assert_equal [[100, 100, "main", 35, 10, 5, 40, 0]], thread_times("app.rtf")
    assert_equal({ "[unknown]" => 35, "allocate;[gc]" => 10 }, stacks_in_ms("app.rtf"))
  end

  def test_state_events_add_nothing_to_samples
    capture do
      state(0, :cpu)
      gc(2, 4)
      sample(0, 10, ["work"])
      finish(10)
    end
    assert_equal [[100, 100, "main", 10, 0, 0, 0, 0]], thread_times("app.rtf")
  end

  def test_a_reused_tid_is_another_thread
    capture do
      thread(101, "first")
      sample(0, 10, ["a"])
      thread_exit(10)
      thread(101, "second")
      sample(20, 50, ["a"])
      finish(50)
    end
    assert_equal [[100, 101, "first", 10, 0, 0, 0, 0], [100, 101, "second", 30, 0, 0, 0, 0]],
                 thread_times("app.rtf")
  end

  def test_since_and_until_clip_samples
    assert_equal({ "<main>;Shop::Cart#total" => 45, "<main>;Shop::Cart#total;Array#sum" => 20 },
                 stacks_in_ms(shop_capture, "--since", "255ms", "--until", "0.32"))
    parts = [%w[--until 255ms], %w[--since 255ms]].map do |window|
      analyze("top", "app.rtf", *window)["count"]
    end
    assert_equal [30, 40], parts
  end

  def test_times_count_from_the_start_of_each_run
    capture("late.rtf", start: 5000) do
      sample(5000, 5100, ["early"])
      sample(5100, 5300, ["late"])
      finish(5300)
    end
    File.binwrite(path("both.rtf"), File.binread(path("late.rtf")) * 2)
    assert_equal({ "late" => 400 }, stacks_in_ms("both.rtf", "--since", "100ms"))
    assert_equal({ "late" => 400 }, stacks_in_ms("late.rtf", "late.rtf", "--since", "100ms"))
    assert_equal [2, 600 * MS, true], analyze("info", "both.rtf").values_at("runs", "duration_ns", "complete")
  end

  def test_pid_is_the_recorders_or_the_namespaces
    shop_capture
    assert_equal [650, 650, 50], ([100, 1, 200].map { |pid| total_ms("app.rtf", "--pid", pid) })
  end

  def test_a_thread_is_selected_whole_though_named_late
    capture do
      thread(101)
      sample(0, 10, ["before"])
      flush(10)
      rename(101, "worker")
      sample(10, 30, ["after"])
      thread(102, "other")
      sample(10, 30, ["after"])
      finish(30)
    end
    assert_equal({ "before" => 10, "after" => 20 }, stacks_in_ms("app.rtf", "--thread", "worker"))
  end

  def test_focus_and_ignore
    shop_capture
    assert_equal 450, total_ms("app.rtf", "--focus", "^Shop::")
    assert_equal 350, total_ms("app.rtf", "--ignore", 'sum$|^\[gc')
    assert_equal 350, total_ms("app.rtf", "--focus", "Cart", "--ignore", "Array")
    assert_equal 0, total_ms("app.rtf", "--focus", "cart.rb", "--lines")
  end

  def test_lines_put_a_c_method_at_its_callers_line
    assert_equal({ "<main> (app.rb:9);Shop::Cart#total (shop/cart.rb:12)" => 300,
                   "<main> (app.rb:9);Shop::Cart#total (shop/cart.rb:12);Array#sum (shop/cart.rb:12)" => 100,
                   "<main> (app.rb:9);Shop::Cart#total (shop/cart.rb:12);[gc]" => 50,
                   "Worker#run (app.rb:1);Array#sum (app.rb:1)" => 200, "[unknown]" => 50 },
                 stacks_in_ms(shop_capture, "--lines"))
  end

  def test_a_selection_that_matches_nothing_says_why
    shop_capture
    { %w[--thread wroker] => /no thread matches --thread.*pid 100: worker \(tid 101\)/m,
      %w[--pid 5] => /no thread matches --pid.*pid 200/m,
      %w[--since 2] => /the capture lasts 1.00 s/,
      %w[--focus
         sleep] => /nothing in the cpu profile matches.*--profile wall/m }.each do |selection, message|
      assert_match message, tool!("rt-analyze", "top", "app.rtf", *selection).err
    end
  end

  def test_an_empty_capture_is_no_alarm
    capture { finish(5) }
    COMMANDS.each do |command|
      assert_empty tool!("rt-analyze", command, "app.rtf").err
      assert_kind_of Hash, analyze(command, "app.rtf")
    end
  end

  def test_standard_input
    result = tool!("rt-analyze", "top", "-", "--json", stdin_data: File.binread(path(shop_capture)))
    assert_equal 700 * MS, JSON.parse(result.out)["total"]
  end

  def test_hostile_names_are_distinct_and_safe_on_a_terminal
    hostile_capture
    expected = HOSTILE_NAMES.values.each.with_index(1).to_h { |name, weight| [name, [weight * MS] * 2] }
    assert_equal expected, (top("hostile.rtf").reject { |name, _| name == "<main>" })
    assert_equal({ "k\e\"" => "v\n\\xFF" }, analyze("info", "hostile.rtf")["meta"])
    COMMANDS.product([[], ["--json"], ["--thread", "none"]]).each do |command, options|
      result = tool!("rt-analyze", command, "hostile.rtf", *options)
      assert_predicate result.out + result.err, :valid_encoding?
      refute_match(/[\x00-\x09\x0b-\x1f\u202e]/, result.out + result.err)
    end
  end

  def test_mistakes_name_their_cure
    shop_capture
    { %w[] => /Usage: rt-analyze/, %w[tpo app.rtf] => /commands are: info, verify, top, tree, threads/,
      %w[app.rtf] => /rt-analyze top app.rtf/, %w[top] => /which capture/,
      %w[top none.rtf] => /can't open none.rtf: No such file/, %w[top .] => /directory/i,
      %w[top app.rtf --profile probes] => /record with rt-record --probe/,
      %w[top app.rtf --profile alloc] => /rt-record --trace alloc\n.*profiles are: cpu, wall$/,
      %w[top app.rtf --profile retained] => /rt-record --trace retained/,
      %w[tree app.rtf --profile raise] => /rt-record --trace raise/,
      %w[top app.rtf --profile fast] => /expected cpu, wall/,
      %w[top app.rtf --profile calls] => /needs traced calls.*--trace calls/,
      ["top", calls_capture, "--since", "2", "--until", "1"] => /later than --since/,
      %w[top app.rtf --focus (] => /regular expression/,
      %w[top - -] => /only once/ }.each do |arguments, message|
      assert_fails message, "rt-analyze", *arguments
    end
  end

  def test_help_and_version
    %w[rt-analyze rt-convert].each do |name|
      assert_match(/\AUsage: #{name} .*--focus REGEX/m, tool!(name, "--help").out)
      assert_match(/\A#{name} \d+\.\d+\.\d+\n\z/, tool!(name, "--version").out)
    end
  end
end
