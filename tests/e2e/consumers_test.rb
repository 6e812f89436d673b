# frozen_string_literal: true

require "hit_captures"
require "offline_test"
require "zlib"

# The real viewers load rt-convert's files, and agree with rt-analyze on what is in them.
class ConsumersTest < OfflineTest
  include HitCaptures

  CONSUMERS = File.join(ROOT, "tests/consumers")
  PPROF = File.join(CONSUMERS, "bin/pprof")

  def setup
    super
    need File.executable?(PPROF) && File.directory?(File.join(ROOT, "node_modules")),
         "tests/consumers/install"
  end

  def run!(*command, **options)
    result = execute(*command, **options)
    assert_equal 0, result.status, result.err
    result
  end

  def node(script, files, environment = {})
    JSON.parse(run!(environment, "node", File.join(CONSUMERS, script), *files).out)
  end

  def pprof(file, *options)
    result = run!(PPROF, *options, file)
    assert_empty result.err
    result.out
  end

  # These three give { name => [self, total] }, as `top` does.
  def pprof_costs(file)
    listing = pprof(file, "-top", "-nodefraction=0", "-nodecount=0", "-unit=ns")
    listing.scan(/^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*)$/).to_h do |self_value, total, name|
      [name, [Integer(self_value), Integer(total)]]
    end
  end

  def speedscope_costs(report)
    assert_equal [true, [], nil], report.values_at("valid", "errors", "refused")
    stacks = report["profiles"].reject do |profile|
      profile["name"].match?(/: (GVL|GC pauses|spans|system calls|kernel)/)
    end
    sum_costs(stacks.flat_map { |profile| profile["frames"] })
  end

  def devtools_costs(report)
    sum_costs(report["tracks"].flat_map do |track|
      ends = Hash.new(0)
      track["slices"].select { |slice| slice[1] == "stack" }.map do |name, _, _, start, duration, self_time|
        recurs = start < ends[name]
        ends[name] = start + duration unless recurs
        [name, (self_time * 1000).to_i, recurs ? 0 : (duration * 1000).to_i]
      end
    end)
  end

  def sum_costs(rows)
    rows.group_by(&:first).transform_values { |group| group.transpose.drop(1).map(&:sum) }
  end

  def without_idle(costs)
    costs.reject { |_, values| values == [0, 0] }
  end

  def convert_each(format, cases)
    cases.each_with_index.map { |arguments, index| convert(format, *arguments, name: "case#{index}") }
  end

  def deep_capture
    capture("deep.rtf") do
      sample(0, 10, ["main"] + (["again"] * 9998) + ["leaf"])
      finish(10)
    end
  end

  # Two threads sleep for 2 s at each of two rates, in two processes and two runs.
  def sleepers
    [10, 1000].map do |rate|
      capture("sleep#{rate}.rtf", period: 1000 / rate) do
        [100, 200].each do |pid|
          process(pid)
          thread(pid)
          0.step(1999, 1000 / rate) do |time|
            sample(time, time + (1000 / rate), ["nap #{rate} #{pid}"], state: :blocked)
          end
        end
        finish(2000)
      end
    end + %w[--profile wall]
  end

  def timed_cases
    empty = capture("empty.rtf") { finish(5) }
    [[shop_capture], %w[app.rtf --profile wall --since 120ms --until 700ms --ignore gc], [calls_capture],
     %w[calls.rtf calls.rtf --focus fib], [hostile_capture], [deep_capture], sleepers, [empty]]
  end

  def counted_cases
    [[calls_capture, "--profile", "call-count"], [objects_capture, "--profile", "alloc"],
     %w[objects.rtf --profile retained --classes], %w[objects.rtf --profile raise --thread worker],
     [probes_capture, "--profile", "probes"]]
  end

  def test_pprof_agrees
    (timed_cases + counted_cases + [[traced_capture, "--profile", "spans"]]).each do |arguments|
      assert_equal without_idle(top(*arguments)), without_idle(pprof_costs(convert("pprof", *arguments))),
                   arguments
    end
  end

  def test_pprof_has_lines_labels_and_counts
    file = convert("pprof", shop_capture)
    assert_match(%r{ 100ms .* Array#sum shop/cart.rb:12$}, pprof(file, "-top", "-lines"))
    assert_match(/Showing nodes accounting for 200ms/, pprof(file, "-top", "-tagfocus=thread=worker"))
    assert_match(/Total samples = 70\b/, pprof(file, "-top", "-sample_index=samples"))
    assert_match(%r{Period: 10000000\n.*^samples/count cpu/nanoseconds$}m, pprof(file, "-raw"))
    assert_match(/accounting for 0, 0% of 700ms/, pprof(file, "-top", "-diff_base=#{file}"))
    wall = convert("pprof", "app.rtf", "--profile", "wall")
    assert_match(/accounting for 1800ms/, pprof(wall, "-top", "-unit=ms", "-tagfocus=state=blocked"))
  end

  def test_pprof_has_no_label_for_an_unknown_id
    assert_match(/pid:\[100\].* tid:\[101\]/, pprof(convert("pprof", shop_capture), "-raw"))
    File.write(path("old.folded"), "main;work 3\n")
    refute_match(/[pt]id:/, pprof(convert("pprof", "old.folded"), "-raw"))
  end

  def test_pprof_has_classes_as_labels
    file = convert("pprof", objects_capture)
    assert_match(/^ +1100 .*: String$/, pprof(file, "-tags").gsub(".0", ""))
    assert_match(%r{^alloc_objects/count$}, pprof(file, "-raw"))
    assert_match(%r{^inuse_objects/count$},
                 pprof(convert("pprof", "objects.rtf", "--profile", "retained"), "-raw"))
  end

  def test_protoc_finds_valid_utf8
    message = Zlib.gunzip(File.binread(convert("pprof", hostile_capture)))
    text = run!("protoc", "--decode=perftools.profiles.Profile", "-I#{ROOT}/schema", "pprof.proto",
                stdin_data: message)
    assert_empty text.err
    assert_equal HOSTILE_NAMES.size, text.out.scan(/^sample /).size
    assert_equal 'string_table: ""', text.out[/^string_table.*/]
  end

  def test_speedscope_agrees
    cases = timed_cases - [%w[deep.rtf]] + counted_cases.first(2) + [[traced_capture]]
    reports = node("speedscope.js", convert_each("speedscope", cases))
    cases.zip(reports) do |arguments, report|
      assert_equal without_idle(top(*arguments)), without_idle(speedscope_costs(report)), arguments
    end
    assert_equal [["main (tid 100)", 80 * MS], ["main (tid 100): fiber 1", 8 * MS],
                  ["main (tid 100): fiber 2", 12 * MS], ["main (tid 100): GC pauses", 5 * MS]],
                 pluck(reports[2]["profiles"], "name", "total")
    assert_equal [2000 * MS] * 4, pluck(reports[5]["profiles"], "total")
    traced = pluck(reports.last["profiles"].drop(1), "frames").flatten(1)
    assert_equal({ "holds the GVL" => 8, "blocked" => 2, "minor GC (newobj)" => 1, "GET /cart" => 4,
                   "query" => 3, "late [unfinished]" => 1, "other fiber" => 4 },
                 traced.to_h { |frame| [frame[0], frame[1] / MS] })
  end

  def test_speedscope_loads_stacks_deeper_than_it_can_take
    capture("calls.rtf", period: 0) do
      enter(0, "main")
      nest(1, 9999, "again")
      finish(10)
    end
    assert_match(/note: merged the frames below depth 2500/,
                 tool!("rt-convert", deep_capture, "--to", "speedscope").err)
    sampled, evented = node("speedscope.js", convert_each("speedscope", [%w[deep.rtf], %w[calls.rtf]]))
    assert_equal top("deep.rtf").merge("[merged]" => [0, 10 * MS]), speedscope_costs(sampled)
    assert_equal top("calls.rtf"), speedscope_costs(evented)
    whole = JSON.parse(File.read(convert("speedscope", "deep.rtf", "--full")))
    assert_equal 10_000, whole["profiles"][0]["samples"][0].size
  end

  def test_devtools_agrees
    cases = timed_cases + counted_cases
    files = convert_each("chrome", cases)
    cases.zip(files, node("devtools.js", files)) do |arguments, file, report|
      scale = analyze("top", *arguments)["unit"] == "count" ? 1000 : 1
      expected = top(*arguments).transform_values { |values| values.map { |value| value * scale } }
      assert_equal expected, devtools_costs(report), arguments
      assert_equal File.read(file).scan('"ph":"X"').size, pluck(report["tracks"], "slices").sum(&:size)
    end
  end

  def test_devtools_shows_states_pauses_and_runs
    capture("exact.rtf") do
      state(0, :gvl_wait)
      state(4, :cpu)
      gc(5, 6)
      gc(6, 8, major: true)
      sample(0, 10, ["work"])
      finish(10)
    end
    reports = node("devtools.js",
                   convert_each("chrome",
                                [[shop_capture], ["exact.rtf"], [calls_capture], sleepers, [traced_capture]]))
    shop, exact, calls, _, traced = reports.map do |report|
      report["tracks"].to_h do |track|
        [track["name"], track["slices"].map do |slice|
                          [slice[0], slice[4].to_i / 1000]
                        end]
      end
    end
    assert_equal [["waiting for the GVL", 450], ["on CPU", 200], ["blocked", 350]],
                 shop["worker (tid 101): state"]
    assert_equal [["minor GC (newobj)", 1], ["major GC (newobj)", 2]], exact["main (tid 100): GC pauses"]
    assert_equal [["waiting for the GVL", 4], ["holds the GVL", 6]], exact["main (tid 100): GVL"]
    assert_equal [["outer", 0], ["inner", 0]], calls["main (tid 100)"][4, 2]
    assert_equal [[["GET /cart", 7], ["query", 3], ["late [unfinished]", 1]], [["other fiber", 4]]],
                 traced.values_at("main (tid 100): spans", "main (tid 100): spans 2")
    assert_includes traced["main (tid 100): events"].map(&:first), "KeyError"
    assert_equal [4_000_000, 4], [reports[3]["range"], pluck(reports[3]["tracks"], "pid").uniq.size]
  end

  def test_the_viewers_show_system_calls_and_kernel_stacks
    cases = [[syscalls_capture], [kernel_capture]]
    assert_equal top("syscalls.rtf").transform_values(&:first),
                 pprof_costs(convert("pprof", "syscalls.rtf")).transform_values(&:first)
    expected = [{ "write" => 14, "openat" => 1, "brk" => 1, "read" => 25, "read [unfinished]" => 30 },
                { "do_sys_open (ENOENT)" => 4, "do_sys_open" => 2 }]
    devtools = node("devtools.js", convert_each("chrome", cases))
    speedscope = node("speedscope.js", convert_each("speedscope", cases))
    assert_equal top("syscalls.rtf").transform_values(&:first),
                 speedscope_costs(speedscope[0]).transform_values(&:first)
    expected.zip(devtools, speedscope) do |times, trace, report|
      slices = pluck(trace["tracks"], "slices").flatten(1).select do |slice|
        %w[syscall kernel].include?(slice[1])
      end
      assert_equal times, sum_costs(slices.map do |slice|
                                      [slice[0], slice[5] / 1000]
                                    end).transform_values(&:first)
      evented = report["profiles"].select { |profile| profile["name"].match?(/: (system calls|kernel)/) }
      assert_equal times, (sum_costs(pluck(evented, "frames").flatten(1)).transform_values do |costs|
                             costs[0] / MS
                           end)
    end
  end

  # Decimal fractions of a microsecond don't add up exactly, and DevTools drops a slice that then sticks out.
  def test_devtools_keeps_slices_of_odd_lengths
    capture(period: 0) do
      500.times do |index|
        start = 1000 + Rational(index * 700, MS)
        call(start, start + Rational(700, MS), "outer") do
          call(start + Rational(100, MS), start + Rational(700, MS), "inner")
        end
      end
      finish(2000)
    end
    slices = node("devtools.js", [convert("chrome", "app.rtf")])[0]["tracks"][0]["slices"]
    assert_equal [["outer", 0], ["inner", 1]] * 500, (slices.map { |slice| slice.values_at(0, 2) })
  end

  def test_ten_million_calls_load_in_both_timelines
    capture(period: 0) do
      frames(%w[a b c])
      call(0, 2100, "main") do
        many_calls(0, 10_000_000, Rational(1, 10_000), 3)
        call(2000, 2050, "slow")
      end
      finish(2100)
    end
    expected = { "main" => [1050 * MS, 2100 * MS], "[merged]" => [1000 * MS] * 2, "slow" => [50 * MS] * 2 }
    %w[chrome speedscope].each do |format|
      result = tool!("rt-convert", "app.rtf", "--to", format, "--max-memory", "32M")
      assert_match(/note: merged 10,000,000 slices shorter than .*--full/, result.err)
    end
    report = node("speedscope.js", [path("app.speedscope.json")])[0]
    assert_equal expected, speedscope_costs(report)
    assert_match(/merged 10,000,000/, report["name"])
    assert_costs_close expected, devtools_costs(node("devtools.js", [path("app.trace.json")])[0])
  end

  def test_very_many_stacks_load_in_speedscope_with_their_self_times
    capture do
      frames(Array.new(20) { |index| "method#{index}" })
      many_stacks(120_000, 1, 5, 20)
      finish(120_000)
    end
    assert_match(/lightest stacks/, tool!("rt-convert", "app.rtf", "--to", "speedscope").err)
    costs = speedscope_costs(node("speedscope.js", [path("app.speedscope.json")])[0])
    assert_equal 0, costs.delete("[merged]").first
    assert_equal top("app.rtf").transform_values(&:first), costs.transform_values(&:first)
  end

  # Chrome's times are rounded to 125 ns, which evens out over many slices.
  def assert_costs_close(expected, actual)
    assert_equal expected.keys.sort, actual.keys.sort
    expected.each do |name, values|
      values.zip(actual[name]) { |value, found| assert_in_delta value, found, 20_000 + (value / 200), name }
    end
  end

  def test_xmllint_agrees
    timed_cases.product([[], ["--reverse"]]).each do |arguments, options|
      file = convert("flamegraph", *arguments, *options)
      total = run!("xmllint", "--xpath", "string(//*[@id='boxes']/*[1]/@data-value)", file).out
      assert_equal analyze("top", *arguments)["total"], total.to_i
    end
  end

  def widths(screen)
    screen["boxes"].map do |box|
      [box["name"], (100.0 * (box["width"] + 1) / (screen["boxes"][0]["width"] + 1)).round]
    end
  end

  def test_flame_graph_zoom_and_search
    steps = [["hover", "Shop::Cart#total"], ["click", "Shop::Cart#total"], ["reset"], ["press", "/"],
             ["type", "sum|cart"], %w[press Escape]]
    report = node("flamegraph.js", [convert("flamegraph", shop_capture)], "STEPS" => steps.to_json)[0]
    start, hovered, zoomed, reset, _, searched, cleared = report["screens"]
    assert_empty report["errors"]
    assert_equal [["all", 100], ["<main>", 64], ["Shop::Cart#total", 64], ["Array#sum", 14], ["[gc]", 7],
                  ["Worker#run", 29], ["Array#sum", 29], ["[unknown]", 7]], widths(start)
    assert_match(%r{Shop::Cart#total.*450 ms, 64.3%.*shop/cart.rb}, hovered["details"])
    assert_equal [["all", 100], ["<main>", 100], ["Shop::Cart#total", 100], ["Array#sum", 22], ["[gc]", 11]],
                 widths(zoomed)
    assert_equal start["boxes"], reset["boxes"]
    assert_equal "Matched: 92.9%", searched["matched"]
    assert_equal ["Shop::Cart#total", "Array#sum", "Array#sum"],
                 pluck(searched["boxes"] - start["boxes"], "name")
    assert_equal ["", start["boxes"]], cleared.values_at("matched", "boxes")
  end

  def test_flame_graphs_reversed_hostile_deep_and_coloured
    capture("kinds.rtf") do
      libraries = [at("gem", "/gems/rack-3.0/rack.rb"), at("stdlib", "/usr/lib/ruby/set.rb")]
      sample(0, 10, ["app", *libraries, c_method("c")], state: :gc)
      sample(10, 20, [c_method("sleep")], state: :blocked)
      finish(20)
    end
    cases = [[shop_capture, "--reverse"], [hostile_capture], [deep_capture], %w[kinds.rtf --profile wall]]
    reports = node("flamegraph.js", convert_each("flamegraph", cases))
    assert_empty(reports.flat_map { |report| report["errors"] })
    reversed, hostile, deep, kinds = reports.map { |report| report["screens"][0] }
    assert_equal [["all", 100], ["Array#sum", 43], ["Shop::Cart#total", 14], ["<main>", 14],
                  ["Worker#run", 29], ["Shop::Cart#total", 43], ["<main>", 43], ["[gc]", 7],
                  ["Shop::Cart#total", 7], ["<main>", 7], ["[unknown]", 7]], widths(reversed)
    assert_equal HOSTILE_NAMES.values.sort, pluck(hostile["boxes"].drop(2), "name")
    refute hostile["injected"]
    assert_equal [10_001, "leaf"], [deep["boxes"].size, deep["boxes"].last["label"]]
    assert_equal 7, kinds["boxes"].uniq { |box| box["fill"] }.size
  end

  def test_a_real_recording_agrees_everywhere
    need Process.uid.zero?, "root, to record"
    File.write(path("real.rb"), <<~RUBY)
      def clock
        Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
      end

      def spin(seconds)
        finish = clock + seconds
        Array.new(1000) { |index| index.to_s * 9 } while clock < finish
      end
      threads = [Thread.new { spin(0.2) }, Thread.new { sleep 0.3 }]
      spin(0.3)
      threads.each(&:join)
    RUBY
    tool!("rt-record", "-o", "real.rtf", "-r", 499, "--", "ruby", "--disable-gems", "real.rb")
    cases = [%w[real.rtf], %w[real.rtf --profile wall]]
    speedscope = node("speedscope.js", convert_each("speedscope", cases))
    devtools = node("devtools.js", convert_each("chrome", cases))
    cases.each_with_index do |arguments, index|
      expected = without_idle(top(*arguments))
      assert_includes expected, "Object#spin"
      assert_equal expected, without_idle(pprof_costs(convert("pprof", *arguments)))
      assert_equal expected, speedscope_costs(speedscope[index])
      assert_costs_close expected, devtools_costs(devtools[index])
      assert_empty run!("xmllint", "--noout", convert("flamegraph", *arguments)).err
    end
  end
end
