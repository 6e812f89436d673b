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
    assert_imports({ "a;b 1" => 2 }.transform_keys do |key|
                     key.sub(" ", '\x20')
                   end, "a;b 1 2\n", warning: /two numbers/)
    assert_refuses(/line 5: the count '1,234' is unclear/, "#{FOLDED}a;b 1,234\n")
    assert_refuses(/line 5: a value is negative/, "#{FOLDED}a;b -3\n")
    assert_refuses(/line 5: the values add up/, "#{FOLDED}a;b 1e30\n")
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
    assert_refuses(/item 2 .* frame 9/, STACKPROF.merge("raw" => [1, 9, 1]))
    assert_refuses(/item 1 .* past the array's end/, STACKPROF.merge("raw" => [5, 2, 1]))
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

  def test_chrome_samples
    nodes = { "1" => { "name" => "main" }, "x" => { "name" => "work", "parent" => 1 } }
    samples = [{ "ts" => 1, "sf" => "x", "weight" => "3" }, { "ts" => 2, "sf" => 1 }]
    trace = { "samples" => samples, "stackFrames" => nodes,
              "traceEvents" => [{ "ph" => "P", "ts" => 3, "sf" => "x" }] }
    assert_imports({ "main" => 1, "main;work" => 4 }, trace)
    assert_refuses(/frames deep/, trace.merge("stackFrames" => nodes.merge("1" => { "parent" => "x" })))
    assert_refuses(/'x', which isn't in stackFrames/, trace.merge("stackFrames" => {}))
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
    assert_equal [[41, 42, "my app 2"]], pluck(analyze("info", import(PERF))["threads"], "pid", "tid", "name")
  end

  def test_no_time_and_no_state_is_invented
    import(pprof_bytes(%w[wall/milliseconds]))
    assert_fails(/no cpu profile here/, "rt-analyze", "top", "imported.rtf", "--profile", "cpu")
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
