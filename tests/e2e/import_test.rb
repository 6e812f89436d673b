# frozen_string_literal: true

require "importing"

# What each format's files mean, and what becomes of them.
class ImportFormatsTest < ImportTest
  def times(factor)
    STACKS.transform_values { |value| value * factor }
  end

  def test_every_format_is_known_by_its_content_from_a_file_or_a_pipe_zipped_or_not
    every_format.each do |format, content|
      [content, Zlib.gzip(content)].each do |bytes|
        assert_imports STACKS, bytes, label: format
        piped = tool!("rt-convert", "-", "--to", "folded", stdin_data: bytes)
        assert_equal STACKS, stacks_of(piped), format
      end
    end
  end

  def test_every_format_converts_to_every_other
    every_format.each do |format, content|
      assert_equal 10, analyze("top", import(content, "#{format}.rtf"))["total"]
      assert analyze("info", "#{format}.rtf")["complete"]
      %w[flamegraph speedscope chrome jsonl].each do |output|
        assert_includes tool!("rt-convert", "profile", "--to", output, "-o", "-", binmode: true).out,
                        "other work"
      end
      %w[page.html out.pftrace].each { |output| tool!("rt-convert", "profile", "-o", output) }
    end
  end

  def test_keys_come_in_any_order
    reverse = lambda do |value|
      next value.map(&reverse) if value.is_a?(Array)

      value.is_a?(Hash) ? value.to_a.reverse.to_h.transform_values(&reverse) : value
    end
    [STACKPROF, SAMPLED, EVENTED].each { |document| assert_imports STACKS, reverse.call(document) }
  end

  def test_a_gzipped_capture_is_read_too
    assert_equal folded(shop_capture), folded(save(Zlib.gzip(File.binread(path("app.rtf")))))
  end

  def test_folded_in_the_wild
    assert_imports STACKS, FOLDED.gsub(/ (\d)$/, "\t\\1.0 ")
    assert_imports({ "[unknown];{main};#<Class:A>#b" => 1_000_000, "[unknown]" => 2 },
                   "[unknown];{main};#<Class:A>#b 1e+06\n 2\n")
    assert_imports STACKS, "Sampling...\n# started 2024\n#{FOLDED}done;now\n",
                   warning: /skipped 3 lines.*the first is line 1$/
    assert_equal({ "import_skipped" => 1 }, analyze("info", import("#{FOLDED}junk"))["lost"])
    assert_match(/line 5/, analyze("info", "imported.rtf")["notices"].first)
    assert_refuses(/two numbers.*--base/, "a;b 1 2\na;c 0 4\n")
    assert_equal({ "b - a.rb line 7" => 2 }, selves(import("a - a.rb line 1;b - a.rb line 7 2\n")))
    assert_imports({ "a;b" => 2 }, "a;b; 2\n")
    assert_imports({ "GET /orders" => 2 }, "GET /orders 2\n", warning: /no line has frames joined/)
    assert_refuses(/line 5: the count '1,234' is unclear/, "#{FOLDED}a;b 1,234\n")
    assert_refuses(/line 5: a value is negative/, "#{FOLDED}a;b -3\n")
    assert_refuses(/line 5: the values add up/, "#{FOLDED}a;b 1e30\n")
  end

  def test_other_text_that_ends_in_numbers_is_refused
    ["I, [2024-01-01T10:00:00 #12]  INFO -- : GET /a 200\n", "day, orders\nMonday, 5\nFriday, 7\n",
     %(1.2.3.4 - - [10/Oct/2024:13:55:36 +0000] "GET /" "Mozilla (X11; Linux)" 2326\n),
     "name; age; score\nAnn; 31; 5\nBob; 22; 7\n", "Ann\tRome\t5\n", "workers: 4\nport: 80\n", "port = 80\n",
     "Changes\nVersion 2\nVersion 1\n"].each { |text| assert_refuses(/not an rtrace capture, nor/, text) }
    assert_refuses(/no whole sample with a frame/, "kernel 12 1.5: usb: new device\n")
  end

  def test_fractions_keep_their_total_or_are_refused
    assert_imports({ "a;b" => 11, "a;c" => 20, "a;d" => 1 }, "a;b 10.5\na;c 20.75\na;d 0.75\n",
                   warning: /rounded 3 fractional counts/)
    assert_refuses(/small fractions.*multiply/, "a;b 0.01\na;c 0.2\n")
  end

  def test_suffixes_become_kinds_and_symbols_are_demangled
    bomb = "_Z1f1AI#{(0..9).map { |index| "1BIS#{index}_S#{index}_E" }.join * 4}E"
    functions = analyze("top",
                        import("run_[j];_ZN4shop4cartEi;read;read_[k];#{bomb};x.cold 1\n"))["functions"]
    assert_equal [[bomb, "app"], %w[read app], %w[read kernel], %w[run app], ["shop::cart(int)", "native"],
                  %w[x.cold app]], pluck(functions, "name", "category").sort
  end

  def test_each_sample_type_of_a_pprof_is_a_profile
    heap = %w[alloc_objects/count alloc_space/bytes inuse_objects/count inuse_space/bytes]
    assert_imports times(7), pprof_bytes(heap, [2, 3, 5, 7], packed: false)
    assert_imports times(3), pprof_bytes(heap, [2, 3, 5, 7], default: "alloc_space")
    { "alloc" => 2, "malloc" => 3, "retained" => 5, "leaked" => 7 }.each do |profile, factor|
      assert_imports times(factor), pprof_bytes(heap, [2, 3, 5, 7]), "--profile", profile
    end
    others = pprof_bytes(%w[contentions/count waits/count delay/microseconds], [2, 3, 4])
    assert_imports times(4000), others, warning: /left out the sample type 'waits'/
    assert_refuses(/no cpu profile here; the profiles are: time, count/, others, "--profile", "cpu")
    assert_refuses(/negative/, pprof_bytes(%w[cpu/nanoseconds], [-1]))
    assert_refuses(/2 sample types, but a sample with 1/, pprof_bytes(%w[a/count b/count], [1]))
  end

  def test_a_pprof_location_may_have_only_an_address
    more = [[6, "/lib/libz.so.1"], [3, [[1, 1], [2, 0x7000], [4, 0x100], [5, 7]]],
            [4, [[1, 50], [2, 1], [3, 0x7010]]], [4, [[1, 60], [3, 0xabc]]], [2, [[1, 50], [1, 60], [2, 4]]]]
    assert_imports STACKS.merge("0xabc;libz.so.1+0x110" => 4), pprof_bytes(more: more)
    assert_refuses(/lacks location 99/, pprof_bytes(more: [[2, [[1, 99], [2, 1]]]]))
  end

  def test_stackprof_in_the_wild
    wall = STACKPROF.merge("mode" => "wall", "raw_timestamp_deltas" => [1, 2, 3, 4, 5, 6, 7, 8, 9, 10])
    assert_imports STACKS.keys.zip([6000, 9000, 40_000]).to_h, wall
    assert_imports({ "main;café;leaf" => 2000, "main;café" => 1000 }, wall, "--since", "4us", "--until",
                   "7us")
    assert_imports STACKS, wall, "--profile", "samples"
    assert_imports times(100), STACKPROF.merge("mode" => "object", "interval" => 100)
    assert_imports({ "[truncated];café" => 2, "[truncated];leaf" => 3, "[truncated];other work" => 5 },
                   STACKPROF.reject { |key, _| key == "raw" }, warning: /raw: true/)
    assert_imports({ "[unknown]" => 1 }, { "mode" => "cpu", "frames" => { "1" => {} }, "raw" => [1, 1, 1] })
    assert_refuses(/its mode is 'Wall'/, wall.merge("mode" => "Wall"))
    assert_refuses(/item 2 .* frame 9/, STACKPROF.merge("raw" => [1, 9, 1]))
    assert_refuses(/item 1 .* past the array's end/, STACKPROF.merge("raw" => [5, 2, 1]))
  end

  def test_stackprof_that_was_stopped_for_a_while
    stamps = [1, 2, 3, 4, 5, 506, 507, 508, 509, 510].map { |time| 70_000_000 + (time * 1000) }
    paused = STACKPROF.merge("mode" => "wall", "raw_timestamp_deltas" => [1000] * 10,
                             "raw_sample_timestamps" => stamps)
    assert_imports times(MS), paused
    assert_imports({ "main;other work" => 5 * MS }, paused, "--since", "505ms")
  end

  def test_speedscope_in_the_wild
    with = ->(document, more) { document.merge("profiles" => [document["profiles"].first.merge(more)]) }
    assert_imports times(10 * MS), with.call(SAMPLED, "unit" => "seconds", "weights" => [0.03, 0.02, 0.05])
    assert_imports STACKS, with.call(EVENTED, "unit" => "none")
    assert_imports STACKS, with.call(EVENTED, "events" => EVENTS[0..-3], "endValue" => 10),
                   warning: /2 open frames/
    assert_refuses(/3 samples, but 2 weights/, with.call(SAMPLED, "weights" => [1, 2]))
    assert_refuses(/frame 4 is used/, with.call(SAMPLED, "samples" => [[0], [4], [1]]))
    assert_refuses(/found 'null'/, with.call(SAMPLED, "samples" => [[0, nil], [0], [1]]))
    assert_refuses(/closes frame 1/, with.call(EVENTED, "events" => EVENTS.values_at(0, 1, 2, 4)))
    assert_refuses(/earlier than/, with.call(EVENTED, "events" => EVENTS.values_at(5, 0)))
    assert_refuses(/line 3: expected a number at .*weights.*'x'/, %({"profiles": [\n{"weights": [1,\n"x"]}]}))
  end

  def test_chrome_in_the_wild
    list = CHROME[/\[.*\}\}/m]
    ["#{list}]", "#{list},\n]", CHROME.sub("}}\n]", "}},\n],")].each { |text| assert_imports STACKS, text }
    [list, "#{list},\n"].each { |text| assert_imports STACKS, text, warning: /unfinished; later/ }
    assert_imports STACKS, "#{list},{\"ph\":\"X\",\"na", warning: /in the middle of an event/
    assert_imports STACKS, %(#{list},{"ph":"i","ts":1},{"ph":"C"}]),
                   warning: /skipped 2 events without a stack/
    assert_imports STACKS, CHROME.sub(/^.*"E".*\n/, ""), warning: /no end for 1 event/
    assert_imports STACKS, %(#{list},{"ph":"E","ts":1700000000000000}]), warning: /1 event of phase E/
    crossed = [["a", 0, 10], ["b", 9, 10], ["c", 10, 10]].map do |row|
      %w[name ts dur ph].zip([*row, "X"]).to_h
    end
    assert_imports({ "a" => 9000, "b" => 1000, "b;c" => 9000 }, crossed, warning: /shortened 2 slices/)
    info = analyze("info", import(CHROME))
    assert_equal [[[7, "shop"]], [[8, "worker"]]],
                 [pluck(info["processes"], "pid", "command"), pluck(info["threads"], "tid", "name")]
  end

  # Times alone would put z inside y, and b outside a.
  def test_calls_of_no_length_stay_where_the_file_nests_them
    steps = [["a", 0], ["z", 5], ["z", 5], ["y", 5], ["y", 9], ["b", 10], ["b", 10], ["a", 10]]
    opens = steps.each_index.map { |index| steps.index { |name, _| name == steps[index][0] } == index }
    chrome = steps.zip(opens).map do |(name, at), open|
      { "name" => name, "ts" => at, "ph" => open ? "B" : "E" }
    end
    events = steps.zip(opens).map do |(name, at), open|
      { "frame" => "azyb".index(name), "at" => at, "type" => open ? "O" : "C" }
    end
    speedscope = { "shared" => { "frames" => "azyb".chars.map { |name| { "name" => name } } },
                   "profiles" => [{ "type" => "evented", "unit" => "seconds", "events" => events }] }
    [chrome, speedscope].each do |profile|
      assert_imports({ "a" => 1, "a;z" => 1, "a;y" => 1, "a;b" => 1 }, profile, "--profile", "call-count")
    end
  end

  def test_the_arguments_of_a_chrome_end_win
    trace = [%w[B old.rb], %w[E new.rb]].each_with_index.map do |(phase, file), time|
      { "ph" => phase, "name" => "a", "ts" => time, "args" => { "file" => file } }
    end
    assert_equal ["new.rb"], pluck(analyze("top", import(trace))["functions"], "file")
  end

  def test_chrome_samples_with_stacks_of_their_own
    trace = [%w[P main work], %w[i main other], %w[P main], %w[P main work]].map do |phase, *stack|
      { "stack" => stack, "ph" => phase, "ts" => 1 }
    end
    assert_imports({ "main" => 1, "main;work" => 2 }, trace, warning: /skipped 1 event without/)
  end

  def test_chrome_samples_of_several_counters
    samples = %w[cycles cycles misses].map { |name| { "ts" => 1, "sf" => 1, "name" => name } }
    trace = { "samples" => samples, "stackFrames" => { "1" => { "name" => "main" } }, "traceEvents" => [] }
    assert_imports({ "main" => 3 }, trace, warning: /added in 1 event of `samples` whose name/)
  end

  def test_chrome_samples
    nodes = { "1" => { "name" => "main" }, "x" => { "name" => "work", "parent" => 1 } }
    samples = [{ "ts" => 1, "sf" => "x", "weight" => "3" }, { "ts" => 2, "sf" => 1 }]
    trace = { "samples" => samples, "stackFrames" => nodes,
              "traceEvents" => [{ "ph" => "P", "ts" => 3, "sf" => "x" }] }
    assert_imports({ "main" => 1, "main;work" => 4 }, trace)
    assert_refuses(/among its own parents/,
                   trace.merge("stackFrames" => nodes.merge("1" => { "parent" => "x" })))
    assert_refuses(/'x', which isn't in stackFrames/, trace.merge("stackFrames" => {}))
  end

  def test_a_chrome_sample_has_no_pid_and_belongs_to_the_thread_with_its_tid
    name = { "ph" => "M", "pid" => 7, "tid" => 8, "name" => "thread_name", "args" => { "name" => "io" } }
    trace = { "samples" => [8, 8, 9].map { |tid| { "ts" => 1, "tid" => tid, "sf" => 1 } },
              "stackFrames" => { "1" => { "name" => "main" } }, "traceEvents" => [name] }
    assert_imports({ "main" => 2 }, trace, "--pid", "7", "--thread", "io")
    assert_imports({ "main" => 1 }, trace, "--thread", "9")
  end

  def test_perf_in_the_wild
    assert_imports times(MS), PERF, "--profile", "cpu"
    assert_imports STACKS, "# ========\n# cmdline : perf 1.5: x\n#\n#{PERF}"
    [" [001]", "41/", / 7\.\d+:/, "1000000", "cpu-clock:u:", / 7\..*:u:/, "+0x1f",
     " (/opt/my app/bin)"].each do |field|
      assert_imports STACKS, PERF.gsub(field, ""), label: field
    end
    assert_imports STACKS, PERF.gsub(%r{(leaf\S*) \(/opt/my app/bin\)}, '\1 (inlined)')
    assert_imports STACKS, PERF.strip, warning: /no blank line at its end/
    assert_imports STACKS, "#{PERF}x 1 8.0: 5 page-faults:\n\t1f f (m)\n\n",
                   warning: /not the 1 of .*page-faults/
    assert_imports({ "f(int (*)(char))" => 1, "schedule" => 1 }, <<-TEXT)
              dd  12  1.5:  9 cycles:  ffffffff81000000 schedule+0x1 ([kernel.kallsyms])
             cc1  13  1.6:  9 cycles:            400500 f(int (*)(char))+0x2 (/bin/cc1 (deleted))
    TEXT
    assert_imports({ "load" => 1 }, <<-TEXT)
            ruby 28823 7.463357:          1 page-faults:     55a5d00f4010 _edata+0x0 (/bin/ruby) ffffffff8187cfb8 load+0x2 ([kernel.kallsyms])
    TEXT
    assert_imports STACKS, ("ruby 1 0.000000: PERF_RECORD_MMAP2 1/1: r-xp /bin/ruby\n" * 60) + PERF,
                   warning: /skipped 60 lines/
    deltas = %w[0.000000 0.002010 0.001990].map { |time| "ruby 1 #{time}: 9 cpu-clock: 1f f (m)\n" }
    assert_refuses(/line 3: .*--deltatime/, deltas.join)
    assert_equal [[41, 42, "my app 2"]], pluck(analyze("info", import(PERF))["threads"], "pid", "tid", "name")
  end

  def test_perf_files_that_were_joined
    earlier = PERF.gsub(" 7.0", " 2.0").gsub("41/42", "51/52")
    assert_imports times(2 * MS), PERF + earlier, "--profile", "cpu"
    events = tool!("rt-convert", "profile", "--to", "jsonl", "-o", "-").out.lines.map do |line|
      JSON.parse(line)
    end
    amounts = events.select { |event| event["kind"] == "amount" }
    assert_equal [[42, false], [52, true]], amounts.map { |event| [event["tid"], event["time_ns"].nil?] }.uniq
  end

  def test_no_time_and_no_state_is_invented
    import(pprof_bytes(%w[wall/milliseconds]))
    assert_fails(/no cpu profile here/, "rt-analyze", "top", "imported.rtf", "--profile", "cpu")
    assert_match(/^  \(no pid\)  profile$/, tool!("rt-analyze", "info", "imported.rtf").out)
    assert_match(/no thread states/, tool!("rt-analyze", "threads", "imported.rtf").err)
    assert_equal [[0, 0]], pluck(analyze("threads", "imported.rtf")["threads"], "cpu_ns", "blocked_ns")
    assert_refuses(/doesn't say when/, FOLDED, "--until", "1s")
    assert_match(/not time/, File.read(convert("chrome", "imported.rtf")))
    assert_match(/no order of time/, File.read(convert("speedscope", "imported.rtf")))
    refute_match(/not time/, File.read(convert("chrome", import(PERF))))
    assert_fails(/no wall profile here/, "rt-analyze", "top", "imported.rtf", "--profile", "wall")
    lasting = save(pprof_bytes(more: [[10, 10**9]]))
    assert_fails(/doesn't say when/, "rt-convert", lasting, "--since", "0.5", "-o", "cut.rtf")
  end

  def test_export_then_import_keeps_every_total
    sources = [[shop_capture], %w[app.rtf --profile wall], [objects_capture, "--profile", "alloc"],
               [calls_capture], %w[calls.rtf --profile call-count], [traced_capture], [hostile_capture],
               [import(FOLDED)]]
    sources.each do |source|
      expected = folded(*source)
      refute_empty expected
      %w[folded pprof speedscope chrome].each do |format|
        assert_equal expected, folded(convert(format, *source)), "#{source} as #{format}"
      end
    end
  end

  def test_chrome_keeps_the_nanoseconds_of_real_recordings
    program = "def leaf; end; def branch; 3.times { leaf }; end; 200.times { branch }; sleep 0.3"
    tool!("rt-record", "-o", "real.rtf", "--trace", "calls", "--", "ruby", "--disable-gems", "-e", program)
    assert_includes File.read(convert("chrome", "real.rtf")), '"ns":['
    [%w[real.rtf], %w[real.rtf --profile wall]].each do |source|
      expected = folded(*source)
      refute_empty expected
      assert_equal expected, folded(convert("chrome", *source)), source
    end
  end

  def test_nanoseconds_count_only_where_they_agree_with_the_microseconds
    slice = { "ph" => "X", "cat" => "stack", "name" => "a", "ts" => 1, "dur" => 2, "ns" => [1062, 1876] }
    assert_imports({ "a" => 1876 }, [slice])
    [{ "ts" => 5 }, { "ns" => [1000, 2063] }, { "ns" => [1000] }, { "ns" => %w[a b] }, { "cat" => "other" }]
      .each { |change| assert_imports({ "a" => 2000 }, [slice.merge(change)], label: change) }
  end

  def test_what_an_export_left_out_is_said_again
    trace = JSON.parse(File.read(convert("chrome", calls_capture)))
    trace["otherData"]["note"] = "merged 9 slices"
    assert_match(/its export had merged 9 slices/, try(trace).err)
    %w[chrome speedscope].each do |format|
      assert_match(/a fiber's open calls again/, try(File.read(convert(format, "calls.rtf"))).err)
    end
  end

  def test_a_piped_capture_needs_no_temporary_file
    capture("long.rtf") do
      40.times { |time| sample(time, time + 1, [Random.new(time).bytes(40_000).unpack1("H*")]) }
      finish(40)
    end
    assert_operator File.size(path("long.rtf")), :>, 1 << 20
    File.mkfifo(path("pipe"))
    ["cat long.rtf | $0 - --to folded", "cat long.rtf > pipe & $0 pipe --to folded"].each do |script|
      result = execute({ "TMPDIR" => path("missing") }, "sh", "-c", script, program("rt-convert"))
      assert_equal [0, "", 40 * MS], [result.status, result.err, stacks_of(result).values.sum]
    end
    File.mkfifo(path("next"))
    in_turn = "(cat long.rtf > pipe; cat #{shop_capture} > next) & $0 pipe next --to folded"
    result = execute("sh", "-c", in_turn, program("rt-convert"))
    assert_equal 740 * MS, stacks_of(result).values.sum
  end

  def test_redaction_covers_an_import
    slice = { "ph" => "X", "pid" => "SECRET1", "tid" => "SECRET2", "ts" => 1, "dur" => 4 }
    trace = [slice.merge("name" => "GET https://SECRET3/a", "args" => { "file" => "/home/SECRET4/b.rb" }), {}]
    tool!("rt-convert", save(trace, "SECRET5"), "--redact", "-o", "shared.rtf")
    text = ->(file) { tool!("rt-convert", file, "--to", "jsonl", "-o", "-").out }
    assert_equal 5, text.call("SECRET5").scan(/SECRET\d/).uniq.size
    refute_match(/SECRET/, text.call("shared.rtf"))
  end

  def test_more_stacks_than_an_epoch_holds
    lines = Array.new(3000) { |line| "f#{line}#{';a;b' * 200}" }
    save(lines.map { |line| "#{line} 2\n" }.join)
    assert_equal lines.map { |line|
                   "#{line} 2"
                 }.sort, File.readlines(convert("folded", "profile"), chomp: true).sort
  end

  def test_two_imports_can_be_compared
    write = lambda { |slow, factor|
      %w[a b c d].map do |name|
        "main;#{name} #{(name == 'b' ? slow : 100) * factor}\n"
      end.join
    }
    import(write.call(100, 10), "base.rtf")
    verdict = lambda { |content|
      JSON.parse(tool("rt-analyze", "diff", "base.rtf", import(content), "--json").out)
    }
    assert_equal ["b"], pluck(verdict.call(write.call(300, 10))["regressions"], "name")
    assert_equal "pass", verdict.call(write.call(102, 11))["verdict"]
    assert_equal "inconclusive", verdict.call(write.call(100, 30))["verdict"]
    assert_equal "inconclusive", verdict.call("main;a 1\nmain;b 9\n")["verdict"]
    assert_equal "inconclusive", verdict.call(PERF * 30)["verdict"]
    save(write.call(100, 10), "old")
    assert_match(/\+\d+.*%/, File.read(convert("flamegraph", save(write.call(300, 10)), "--base", "old")))
  end

  def test_other_files_get_advice
    { Marshal.dump({ version: 1.2, mode: :cpu }) => /stackprof --json/, "PERFILE2h\0\0\0" => /perf script -i/,
      Zlib.gzip("rbspy02\n{}") => /rbspy report/, '{"nodes": [], "samples": [1]}' => /JSON, but not/,
      "Dear diary,\nit is the year 2024\nand all is well\n" => /not an rtrace capture, nor folded/ }
      .each { |content, advice| assert_refuses advice, content }
    [*every_format.values, Zlib.gzip(pprof_bytes), "<main>;a 1\n"].each do |content|
      assert_fails(/rt-convert FILE --to rtf/, "rt-analyze", "top", save(content))
    end
  end
end
