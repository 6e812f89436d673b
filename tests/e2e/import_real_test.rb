# frozen_string_literal: true

require "importing"

# Files from the real tools, against those tools' own reports.
class ImportRealTest < ImportTest
  CORPUS = ENV.fetch("RT_CORPUS", File.expand_path("../shared/corpus", ROOT))
  ANSWERS = {
    "simple.prof" => [1500 * MS,
                      { "main.alpha" => 480 * MS, "main.beta" => 390 * MS, "main.gamma" => 270 * MS }],
    "inlined.prof" => [1760 * MS,
                       { "runtime.mapiternext" => 1280 * MS, "main.busyLoop" => 150 * MS,
                         "math.Abs" => 110 * MS }],
    "vertx.folded" => [285, { "hypercall_page" => 23, "createSlot" => 20, "getSlot" => 13 }],
    "utf16.folded" => [14, { "b" => 5, "c" => 5, "d" => 4 }],
    "rails.stackprof.json" => [565_290_000, { "(garbage collection)" => 98_802_000,
                                              "ActiveRecord::LazyAttributeHash#[]" => 53_759_000,
                                              "PG::Connection#async_exec" => 27_922_000 }],
    "objects.stackprof.json" => [103, { "Array#sort" => 36, "Enumerable#to_a" => 36, "Array#sample" => 20 }],
    "evented.speedscope.json" => [14, { "b" => 5, "c" => 5, "d" => 4 }],
    "unterminated.trace.json" => [14_000, { "gamma" => 5000, "epsilon" => 4000, "beta" => 3000 }],
    "forks.perf.txt" => [561, { "[unknown]" => 325, "alpha()" => 93, "beta()" => 92 }]
  }.freeze

  WORK = <<~RUBY
    def churn
      Array.new(200) { |number| number.to_s * 3 }.sort
    end

    def work(seconds)
      churn while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < seconds
    end
  RUBY

  def run!(*command, **options)
    result = execute(*command, **options)
    assert_equal 0, result.status, "#{command.join(' ')}: #{result.err}"
    result.out
  end

  def installed?(program)
    ENV.fetch("PATH").split(":").any? { |folder| File.executable?(File.join(folder, program)) }
  end

  def sums(pairs)
    all = Hash.new(0)
    pairs.each { |name, value| all[name] += Integer(value) }
    all.select { |_, sum| sum.positive? }
  end

  def test_the_corpus
    need File.directory?(CORPUS), "the profiles of other tools in #{CORPUS}, or in RT_CORPUS"
    ANSWERS.each do |name, (total, largest)|
      report = analyze("top", import(File.binread(File.join(CORPUS, name))), "-n", "3")
      found = report["functions"].to_h { |function| [function["name"].split(":.").last, function["self"]] }
      assert_equal [total, largest], [report["total"], found], name
    end
  end

  def test_stackprof
    need installed?("stackprof"), "stackprof (ruby-stackprof)"
    run!("ruby", "-rstackprof", "-e", WORK + <<~RUBY)
      StackProf.run(mode: :cpu, raw: true, out: "cpu") { work(0.3) }
      StackProf.run(mode: :wall, raw: true, out: "wall") { work(0.4) }
      StackProf.run(mode: :object, raw: true, out: "object") { churn }
      StackProf.run(mode: :object, out: "sums") { churn }
    RUBY
    assert_fails(/stackprof --json/, "rt-convert", "cpu", "--to", "folded")
    %w[cpu wall object sums].each do |dump|
      rows = run!("stackprof", "--text", "--limit", "1000",
                  dump).scan(/^ *\d+ +\(.*?%\) +(\d+) +\(.*?%\) +(.+)$/)
      refute_empty rows
      assert_equal sums(rows.map(&:reverse)),
                   selves(import(run!("stackprof", "--json", dump)), "--profile", "samples"), dump
    end
    assert_equal folded(import(run!("stackprof", "--json", "object"))),
                 folded(save(run!("stackprof", "--stackcollapse", "object")))
  end

  def test_rbspy
    installing = execute(File.join(ROOT, "scripts/conda-package"), "rbspy", "0.45.0")
    need installing.status.zero?, "rbspy from conda-forge: #{installing.err}"
    rbspy = File.join(installing.out.chomp, "bin/rbspy")
    execute({ "HOME" => @dir }, rbspy, "record", "--silent", "--raw-file", "raw.gz", "--file", "collapsed",
            "--format", "collapsed", "--", "ruby", "-e", "#{WORK}work(0.6)")
    need File.size?(path("collapsed")), "rbspy to be allowed to read its child"
    assert_fails(/rbspy report/, "rt-convert", "raw.gz", "--to", "folded")
    report = lambda do |format|
      run!(rbspy, "report", "--format", format, "--input", "raw.gz", "--output", format)
      File.binread(path(format))
    end
    stacks = report.call("collapsed").scan(/^(.*) (\d+)$/)
    assert_equal sums(stacks.map do |stack, count|
                        [stack.split(";").last, count]
                      end), selves(import(File.binread(path("collapsed"))))
    counts = sums(stacks.map { |stack, count| [stack.split(";").last.split(" - ").first, count] })
    # The first sample has no weight, so its function may have no time of its own.
    functions = top(import(report.call("speedscope")))
    timed = functions.select { |_, (own, _)| own.positive? }.keys
    assert_empty timed - counts.keys
    assert_operator (counts.keys - timed).sum { |name| counts[name] }, :<=, 1
    weights = JSON.parse(File.read(path("speedscope")))["profiles"].flat_map { |profile| profile["weights"] }
    assert_in_delta weights.sum * 1e9, analyze("top", "imported.rtf")["total"], 10
    assert_equal counts.values.sum, analyze("top", "imported.rtf")["count"]
    assert_equal counts.values.sum, analyze("top", import(report.call("pprof")))["count"]
  end

  def perf_record(*options)
    need installed?("perf"), "perf (linux-perf)"
    recording = execute(*%w[perf record -N -B --no-bpf-event -e cpu-clock:u -F 499 -o perf.data], *options,
                        "--", "ruby", "--disable-gems", save("#{WORK}work(0.2)", "work.rb"))
    need recording.status.zero?, "perf to be allowed to sample its child: #{recording.err}"
    report = run!("perf", "report", "-i", "perf.data", "--stdio", "--no-children", "-g", "none", "-t", "|",
                  "-F", "sample,sym")
    rows = report.scan(/^ *(\d+) *\|\[.\] (.*?) *$/)
    refute_empty rows
    sums(rows.map { |count, name| [name.sub(/\A(0x\h+|0{16})\z/, "[unknown]"), count] })
  end

  # Whatever the fields, a number mustn't be taken for another field's.
  def assert_reads_other_fields(expected)
    script = ->(*options) { run!("perf", "script", "-i", "perf.data", "--no-inline", *options) }
    tids = script.call("-G", "-F", "tid").split.map(&:to_i).uniq.sort
    { "comm,tid,ip,sym" => tids, "comm,tid,period,ip,sym" => tids, "comm,tid,time,period,ip,sym,dso" => tids,
      "+misc" => tids, "+insnlen" => tids, "comm,period,event,ip,sym,dso" => [0] }.each do |fields, ids|
      assert_equal expected, selves(import(script.call("-F", fields))), fields
      assert_equal ids, pluck(analyze("info", "imported.rtf")["threads"], "tid").uniq.sort, fields
    end
    assert_refuses(/no whole sample with a frame/, script.call("-F", "comm,tid,time,event"))
  end

  def test_perf_with_call_graphs
    expected = perf_record("-g")
    assert_fails(/perf script -i/, "rt-convert", "perf.data", "--to", "folded")
    [[], %w[--header -F +pid --ns], %w[-F comm,tid,ip,sym]].each do |options|
      assert_equal expected,
                   selves(import(run!("perf", "script", "-i", "perf.data", "--no-inline", *options))), options
      assert_empty analyze("info", "imported.rtf")["notices"]
    end
    assert_reads_other_fields(expected)
    assert_refuses(/line \d+: .*-F comm,tid/, run!("perf", "script", "-i", "perf.data", "-F", "ip,sym"))
  end

  def test_perf_without_call_graphs
    expected = perf_record
    assert_reads_other_fields(expected)
    assert_equal expected, selves(import(run!("perf", "script", "-i", "perf.data")))
    periods = run!("perf", "script", "-i", "perf.data", "-F", "period").split.sum(&:to_i)
    assert_equal periods, analyze("top", "imported.rtf", "--profile", "cpu")["total"]
  end
end
