# frozen_string_literal: true

require "diff_test_case"

# Native frames, and the profiles of native memory, in the commands that read captures.
class AnalyzeNativeTest < DiffTestCase
  PPROF = File.join(ROOT, "tests/consumers/bin/pprof")
  APP = "/home/ann/secret/build/shop"
  ZLIB = "/usr/lib/x86_64-linux-gnu/libz.so.1"
  TEMPLATE = "std::map<int, char const*>::operator/(Foo<'a;b'>&) const"

  def stacks(*arguments)
    folded(*arguments).transform_keys { |stack| stack.join(";") }
  end

  # 7,000 bytes in 13 blocks. The first piece ends with 5,000 unfreed, and the second with 1,200.
  def memory_capture(name = "memory.rtf")
    capture(name, period: 0, options: "--trace malloc -o /home/ann/out.rtf") do
      main = native("main", APP, 0x1100, file: "/home/ann/secret/main.c", line: 7)
      deflate = [main, native(nil, ZLIB, 0x1a2b0, build_id: "cd34")]
      malloc(1, 5000, deflate, count: 10)
      leaked(10, 5000, deflate, count: 10)
      next_piece(10)
      free(11, 5000, count: 10)
      malloc(12, 2000, [main, native(TEMPLATE, APP, 0x1200)], count: 3)
      leaked(20, 1200, [main], count: 2)
      finish(20)
    end
  end

  def test_allocated_and_leaked_bytes
    report = analyze("top", memory_capture)
    assert_equal ["malloc", "bytes", 7000, 13], report.values_at("profile", "unit", "total", "blocks")
    assert_equal [["libz.so.1+0x1a2b0", ZLIB, "cd34", 0x1a2b0, 5000, 10],
                  [TEMPLATE, APP, "ab12", 0x1200, 2000, 3]],
                 pluck(report["functions"].first(2), *%w[name module build_id offset self blocks])
    assert_match(/\AMemory allocated: 6.8\d* KiB in 13 blocks$/, tool!("rt-analyze", "top", "memory.rtf").out)
    assert_equal({ "main" => 1200 }, stacks("memory.rtf", "--profile", "leaked"))
    assert_equal({ "main;libz.so.1+0x1a2b0" => 5000 }, stacks(*%w[memory.rtf --profile leaked --until 15ms]))
    FORMATS.product(%w[malloc leaked]) { |format, name| convert(format, "memory.rtf", "--profile", name) }
    assert_equal "bytes", JSON.parse(File.read(path("out.speedscope.json")))["profiles"][0]["unit"]
  end

  def test_an_empty_list_replaces_an_earlier_one_and_no_list_is_not_an_empty_one
    capture(period: 0) do
      leaked(10, 50, ["gone"])
      next_piece(10)
      leaked(20, 0, [], count: 0)
      finish(20)
    end
    assert_empty stacks("app.rtf", "--profile", "leaked")
    capture(period: 0, options: "--trace malloc") { finish(20) }
    assert_fails(/needs the list/, "rt-analyze", "top", "app.rtf", "--profile", "leaked")
  end

  def test_static_functions_of_one_name_stay_apart
    capture do
      twins = [native("step", APP, 1, file: "a.c"), native("step", APP, 2, file: "b.c"),
               native("step", ZLIB, 3, file: "a.c"), native("step", APP, 4), native("step", APP, 5)]
      twins.each_with_index { |frame, index| sample(index, index + 1, [frame, kernel("schedule")]) }
      finish(5)
    end
    assert_equal [["kernel", nil], *(1..5).map { |offset| ["native", offset] }].sort_by(&:to_s),
                 pluck(analyze("top", "app.rtf")["functions"], "category", "offset").sort_by(&:to_s)
  end

  def test_redacting_keeps_the_file_names_and_build_ids_of_modules
    assert_equal [[APP, "ab12"], [ZLIB, "cd34"]],
                 pluck(analyze("info", memory_capture)["modules"], "path", "build_id")
    tool!(*%w[rt-convert memory.rtf --to rtf --redact -o shared.rtf])
    info = analyze("info", "shared.rtf")
    assert_equal [[%w[shop ab12], %w[libz.so.1 cd34]], {}, "--trace malloc"],
                 [pluck(info["modules"], "path", "build_id"), info["private"], info["system"]["options"]]
    refute_match(/ann|secret|x86/, execute("zstd", "-dc", "shared.rtf", binmode: true).out)
    assert_equal [["libz.so.1", 0x1a2b0], ["shop", 0x1200], ["main.c", 0x1100]],
                 pluck(analyze("top", "shared.rtf")["functions"], "file", "offset")
    %w[malloc leaked].each do |name|
      assert_equal stacks("memory.rtf", "--profile", name), stacks("shared.rtf", "--profile", name)
    end
  end

  def test_a_cut_keeps_the_list_that_is_in_it_or_says_that_there_is_none
    tool!("rt-convert", memory_capture, *%w[--to rtf --until 15ms -o early.rtf])
    assert_equal 5000, analyze(*%w[top early.rtf --profile leaked])["total"]
    tool!(*%w[rt-convert memory.rtf --to rtf --until 5ms -o earlier.rtf])
    assert_match(/dropped-leaked/, analyze("info", "earlier.rtf")["run_details"][0]["rewritten"])
  end

  def test_fitting_a_size_drops_the_allocations_and_keeps_the_leaks
    random = Random.new(1)
    capture(options: "--trace malloc") do
      sample(0, 100, ["work"])
      4000.times { |index| malloc(Rational(index, 40), random.rand(1 << 30), ["work"]) }
      leaked(100, 64, ["work"])
      finish(100)
    end
    assert_match(/malloc and free/, tool!(*%w[rt-convert app.rtf --to rtf --max-size 4K -o small.rtf]).err)
    assert_equal({ "work" => 64 }, stacks("small.rtf", "--profile", "leaked"))
    assert_fails(/has none/, *%w[rt-analyze top small.rtf --profile malloc])
  end

  # One function of a program, two static twins, and unnamed code that moves by `shift`.
  def build(name, folder, build_id, shift: 0, twin: 300, options: nil)
    script = CaptureScript.new
    code = ->(label, at, **more) { script.native(label, "#{folder}/app", at, build_id: build_id, **more) }
    timed(name, { code[shift.zero? ? "parse" : "parse.isra.0", 16 + shift, file: "#{folder}/parse.c"] => 900,
                  code["step", 32 + shift, file: "#{folder}/a/util.c"] => 600,
                  code["step", 48 + shift, file: "#{folder}/b/util.c"] => twin,
                  code[nil, 64 + shift] => 500, code[nil, 80 + shift] => 700 }, options: options)
  end

  def test_diff_matches_native_code_across_builds
    build("base.rtf", "/ci/1", "aa")
    compare("pass", "base.rtf", build("same.rtf", "/ci/2", "bb", shift: 4096))
    found = compare("regression", "base.rtf", build("slow.rtf", "/ci/2", "bb", shift: 4096, twin: 900))
    assert_equal [["step", "/ci/2/b/util.c"]], pluck(found["regressions"], "name", "file")
    compare("regression", "base.rtf", build("moved.rtf", "/ci/2", "aa", shift: 4096))
    %w[--native --kernel-stacks].each do |flag|
      assert_inconclusive(/only the new capture was recorded with #{flag},/, "base.rtf",
                          build("more.rtf", "/ci/1", "aa", options: flag))
    end
  end

  def test_diff_of_memory
    base, grown, sampled = [[1000, 0], [2000, 0], [2000, 5]].map.with_index do |(bytes, samples), index|
      capture("#{index}.rtf", period: 0) do
        malloc(1, bytes, ["load"], count: 10, samples: samples)
        finish(2)
      end
    end
    assert_equal [["load", 1000, 2000]], regressions(base, grown)
    assert_inconclusive(/lower --malloc-every/, base, sampled)
  end

  def test_pprof_has_both_values_and_can_name_an_address_later
    need File.executable?(PPROF), "pprof"
    raw = execute(PPROF, "-raw", convert("pprof", memory_capture, "--profile", "leaked")).out
    assert_match(%r{inuse_objects/count inuse_space/bytes\S*\n +2 +1200:}, raw)
    File.write(path("lib.c"), "int hidden_work(int n) { return n + 1; }\n")
    execute(*%w[cc -g -shared -fPIC -Wl,--build-id=0x1234abcd lib.c -o libwork.so])
    offset = execute("nm", "libwork.so").out[/^(\h+) T hidden_work/, 1].hex
    library = path("libwork.so")
    capture(period: 0) do
      malloc(1, 64, [native(nil, library, offset, build_id: "1234abcd")])
      finish(2)
    end
    file = convert("pprof", "app.rtf")
    assert_match(/Type: alloc_space.* 64B .* libwork.so\+0x/m, execute(PPROF, "-top", file).out)
    named = execute(PPROF, "-top", "-symbolize=local:force", file)
    assert_match(/ 64B .* hidden_work$/, named.out)
  end
end
