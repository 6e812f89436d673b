# frozen_string_literal: true

require "compiling"
require "recording"

# --trace malloc, on C programs whose right answers are known.
class NativeMallocTest < RecordingTest
  include Compiling

  JEMALLOC = Dir["/usr/lib/{,*/}libjemalloc.so.2"].first
  KEPT = { "by_malloc" => 7, "by_calloc" => 300, "by_realloc" => 500_000, "by_reallocarray" => 600,
           "by_alignment" => 16_024, "by_strdup" => 13 }.freeze
  ALLOCATED = KEPT.merge("by_malloc" => 100_007, "by_realloc" => 500_079, "before_main" => 11).freeze

  def source_folder
    "native_malloc"
  end

  def build(source, *flags, **options)
    super(source, "-O1", "-fomit-frame-pointer", *flags, **options)
  end

  def trace(*command, options: [], status: 0)
    result = record("-o", "app.rtf", "-r", 0, "--trace", "malloc", *options, "--", *command)
    assert_equal status, result.status, result.err
    result
  end

  # The bytes allocated in or below each of these functions, leaving out those that have none.
  def bytes(profile, names, *selection, file: "app.rtf")
    functions = analyze("top", file, "-n", 0, "--profile", profile, *selection)["functions"]
    functions.to_h { |function| function.values_at("name", "total") }.slice(*names)
  end

  def test_each_function_of_the_family_has_its_bytes_and_its_whole_stack
    trace(build("family.c"))
    assert_equal ALLOCATED, bytes("malloc", ALLOCATED.keys)
    assert_equal KEPT, bytes("leaked", ALLOCATED.keys)
    stacks = folded("app.rtf", "--focus", "^by_").keys
    assert_equal [["_start"], %w[main by_calloc]],
                 [stacks.map(&:first).uniq, stacks.find { |stack| stack.include?("by_calloc") }.last(2)]
    refute_match(/rtrace_malloc/, tool!("rt-analyze", "info", "app.rtf").out)
    capture = CaptureReader.read(path("app.rtf"))
    allocated, freed, leaked = %i[malloc free leaked].map do |kind|
      capture.events(kind).sum { |event| event[:bytes] }
    end
    assert_equal allocated - freed, leaked
  end

  def test_valgrind_agrees
    need system("valgrind --version", out: File::NULL), "valgrind"
    trace(build("sizes.c"), 2)
    summary = execute("valgrind", "--run-libc-freeres=no", build("sizes.c"), "2").err.delete(",")
    assert_equal summary.match(/in use at exit: (\d+) bytes in (\d+) blocks/).captures.map(&:to_i),
                 analyze(*%w[top app.rtf --profile leaked]).values_at("total", "blocks")
    assert_equal summary.match(/usage: (\d+) allocs \d+ frees (\d+) bytes/).captures.map(&:to_i),
                 analyze("top", "app.rtf").values_at("blocks", "total")
  end

  def test_every_ending_has_its_leaks
    program = build("family.c")
    names = [*ALLOCATED.keys, "in_child", "after_exec"]
    { "_exit" => [0, KEPT.merge("before_main" => 11)], "kill" => [137, KEPT.merge("before_main" => 11)],
      "fork" => [0, KEPT.merge("in_child" => 77)], "exec" => [0, { "after_exec" => 55 }] }
      .each do |ending, (status, leaks)|
      trace(program, ending, status: status)
      assert_equal leaks, bytes("leaked", [*names, "[unknown]", "[truncated]"]), ending
      assert_equal KEPT.slice("by_calloc"), bytes("malloc", %w[by_calloc]), ending
    end
  end

  def test_it_passes_on_to_another_allocator
    need JEMALLOC, "jemalloc"
    program = build("threads.c", "-Wl,--no-as-needed", JEMALLOC)
    statistics = trace("env", "MALLOC_CONF=stats_print:true", program, 100).err
    assert_operator statistics[/^small: +\d+ +\d+ +\d+ +\d+ +\d+ +(\d+)/, 1].to_i, :>=, 16 * 100
    assert_equal({ "leak" => 16_000 }, bytes("leaked", %w[leak swap]))
  end

  def test_the_caller_of_new_is_the_leaf_and_an_unloaded_library_keeps_its_names
    trace(build("objects.cc", "-std=c++17", compiler: "c++"), build("early.c", "-shared", "-fPIC"))
    leaves = folded("app.rtf", "--profile", "leaked").transform_keys(&:last)
    assert_equal({ "by_new" => 1364, "early" => 333 }, leaves.slice("by_new", "early"))
    assert_equal([1, 0], %w[malloc leaked].map { |profile| bytes(profile, %w[by_exception]).size })
  end

  def test_unwind_information_that_asks_for_gigabytes_is_warned_of
    File.write(path("app.c"), <<~C)
      #include <stdlib.h>
      void enter(void (*callback)(void));
      static void *volatile kept;
      static void allocate(void) { kept = malloc(77); }
      int main(void) { enter(allocate); }
    C
    library = build(File.join(ROOT, "tests/programs/native/unwind_library.c"), "-shared", "-fPIC", "-DGREEDY")
    result = execute({ "ASAN_OPTIONS" => "allocator_may_return_null=1:log_path=asan" },
                     *recorder(*%w[-o app.rtf -r 0 --trace malloc --], build(path("app.c"), library)))
    assert_match(/unwind information was faulty or took more memory/, result.err)
    assert_equal({ "allocate" => 77 }, bytes("leaked", %w[allocate]))
  end

  def test_constructors_and_a_dlsym_that_allocates
    library = build("early.c", "-shared", "-fPIC")
    trace(build("family.c", "-Wl,--no-as-needed", library))
    assert_equal KEPT.merge("early" => 333), bytes("leaked", [*KEPT.keys, "early"])
  end

  def test_16_threads_that_free_one_anothers_blocks
    trace(build("threads.c"), 3000)
    assert_equal({ "swap" => 16 * 3000 * 248, "leak" => 16_000 }, bytes("malloc", %w[swap leak]))
    assert_equal({ "leak" => 16_000, "work" => 16_000 }, bytes("leaked", %w[swap leak work]))
    assert_empty analyze("info", "app.rtf")["lost"]
  end

  # Each size has about 2,000 samples or an equal precision, so 12% is over five standard deviations.
  def test_sampling_is_unbiased
    trace(build("sizes.c"), 2000, options: %w[--malloc-every 64K])
    report = analyze("top", "app.rtf")
    assert_in_delta 5300, report["count"], 600
    { "small" => 16, "medium" => 4096, "large" => 65_536 }.each do |name, size|
      function = report["functions"].find { |it| it["name"] == name }
      assert_in_epsilon 2000 * 65_536, function["self"], 0.12, name
      assert_in_epsilon 2000 * 65_536 / size, function["blocks"], 0.12, name
    end
    assert_equal bytes("malloc", %w[medium]), bytes("leaked", %w[small medium large])
  end

  # Records the program `phases`, and yields a way to give it orders, and the recorder's pid.
  def direct(*options)
    command = recorder("-r", 0, "--trace", "malloc", *options, "--", build("phases.c"))
    IO.popen(command, "r+", chdir: @dir, err: path("recorder.log")) do |pipe|
      order = lambda do |*words|
        words.each do |word|
          pipe.puts(word)
          assert_equal "done\n", Timeout.timeout(60) { pipe.gets }
        end
      end
      yield order, pipe.pid
    end
  end

  def finished_files(pattern)
    Dir.glob(pattern, base: @dir).sort.select { |file| tool("rt-analyze", "verify", file).status.zero? }
  end

  def test_each_rotated_file_lists_what_is_allocated_at_its_end
    direct("-o", "app.rtf", "--rotate", "1s") do |order|
      order.call("keep", "keep", "keep")
      wait_until("a file lists them") do
        finished_files("*.rtf").any? { |file| bytes("leaked", ["keep"], file: file) == { "keep" => 3000 } }
      end
      order.call("free")
    end
    files = finished_files("*.rtf")
    assert_empty bytes("malloc", ["keep"], file: files.last)
    assert_equal({ "keep" => 2000 }, bytes("leaked", ["keep"], file: files.last))
    assert_equal({ "keep" => 2000 }, bytes("leaked", ["keep"], *files[1..], file: files.first))
  end

  def test_a_dump_lists_blocks_that_are_older_than_it
    direct("-o", "app.rtf", "--last", "1s") do |order, pid|
      order.call("keep", "keep", "free")
      sleep 2.5
      Process.kill("USR1", pid)
      file = wait_until("there is a dump") { finished_files("*.rtf").first }
      assert_equal({ "keep" => 1000 }, bytes("leaked", ["keep"], file: file))
    end
  end

  def test_a_stopped_recorder_delays_the_program_once_and_calls_nothing_leaked
    direct("-o", "app.rtf") do |order, pid|
      order.call("keep")
      Process.kill("STOP", pid)
      order.call("churn", "free")
    ensure
      Process.kill("CONT", pid)
    end
    assert_match(/some frees were lost/, recorder_log)
    assert_match(/needs the list/, tool(*%w[rt-analyze top app.rtf --profile leaked]).err)
    refute_empty analyze("info", "app.rtf")["lost"]
  end

  def test_the_program_outlives_the_recorder
    direct("-o", "app.rtf") do |order, pid|
      order.call("keep")
      Process.kill("KILL", pid)
      order.call("churn", "free", "keep")
    end
  end

  def test_a_launched_ruby_has_the_interpreters_frames
    trace(RUBY, "--disable-gems", "-e", "$kept = 'x' * 30_000_000; exit!(0)")
    stack, size = folded("app.rtf", "--profile", "leaked").max_by(&:last)
    assert_in_delta 30_000_000, size, 100
    assert_includes stack, "ruby_run_node"
  end

  def test_a_program_with_a_sanitizer_runs_untraced
    program = build("threads.c", "-fsanitize=address")
    options = { "ASAN_OPTIONS" => "detect_leaks=0" }
    result = execute(options, *recorder(*%w[-o app.rtf -r 0 --trace malloc --], program, 1000))
    assert_equal [0, 0], [result.status, analyze("info", "app.rtf")["events"]["malloc"]], result.err
  end

  def test_a_program_with_little_address_space_keeps_it
    result = trace("sh", "-c", "ulimit -v 200000; exec dd if=/dev/zero of=/dev/null bs=170M count=1")
    assert_match(/address space limit/, result.err)
  end

  def test_what_cant_be_traced_says_why
    assert_match(/static/, trace(build("sizes.c", "-static")).err)
    pid, = start("sh", "-c", "echo; exec sleep 60")
    result = record("-o", "app.rtf", "--trace", "malloc", "--pid", pid, "-d", 1)
    assert_equal 125, result.status
    assert_match(/malloc.*(launch|start)/m, result.err)
  end
end
