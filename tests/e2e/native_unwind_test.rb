# frozen_string_literal: true

require "native_stacks"

# The unwinder, against libdw's and against stacks that are known.
class NativeUnwindTest < NativeStacksTest
  STOPS = Integer(ENV.fetch("RT_STOPS", 200))
  PAUSE = 34 # the system call
  RUBY_WORK = 'require "json"; require "zlib"; ' \
              "loop { Zlib.deflate(JSON.generate((1..300).map { |n| { n.to_s => n.digits.sort } })) }"

  def assert_like_libdw(*command)
    all = stacks("stops", STOPS, *command, environment: { "COPY_ONLY" => "1" })
    complete = all.count { |stack| stack["complete"] }
    differing = all.reject { |stack| agrees?(stack) }
    report(command.first, all, complete, differing) if ENV["RT_STOPS"]
    assert_equal STOPS, all.size
    assert_operator complete, :>=, STOPS * 0.99
    assert_empty(differing.reject { |stack| stops_libdw?(stack) })
    assert_operator all.uniq { |stack| stack["addresses"] }.size, :>, STOPS / 10
  end

  # libdw 0.188 loses rbx, by which the loader's trampoline finds its frame. And it has no way out of the few
  # functions that run as a library is loaded and have no unwind information.
  def stops_libdw?(stack)
    stack["frames"].any? { |frame| frame["module"].include?("/ld-linux") }
  end

  def report(name, all, complete, differing)
    time = all.map { |stack| stack["again_ns"] }.sort[all.size / 2]
    puts "\n#{name}: #{complete} of #{all.size} complete, #{differing.size} unlike libdw's; " \
         "#{all.sum { |stack| stack['addresses'].size } / all.size} frames, median #{time} ns"
  end

  def test_ruby
    assert_like_libdw("/usr/bin/ruby", "--disable-gems", "-e", RUBY_WORK)
  end

  def test_zstd
    assert_like_libdw("/usr/bin/zstd", "-12", "-c", "--single-thread", "--no-asyncio",
                      *["/usr/bin/perl"] * 500)
  end

  # Its decoder is partly assembly without unwind information, where libdw stops.
  def test_zstd_decompressing
    run!("zstd", "/usr/bin/perl", "-o", "perl.zst")
    all = stacks("stops", STOPS, "/usr/bin/zstd", "-tq", "--no-asyncio", *["perl.zst"] * 5000)
    assert_operator all.count { |stack| stack["complete"] }, :>=, STOPS * 0.99
  end

  def test_perl
    assert_like_libdw("/usr/bin/perl", "-MList::Util=sum", "-e",
                      'while (1) { my %h = map { $_ => "a$_" =~ /(\d+)/ } 1..999; sum sort keys %h }')
  end

  def test_every_instruction_through_a_stub_the_loader_and_the_vdso
    all = stacks("marks", 1500, scenes("-Wl,-z,lazy"), "time")
    all.each do |stack|
      assert_equal "_start", stack["names"].last
      assert_equal stack["libdw"].map(&:first), stack["addresses"].first(stack["libdw"].size)
      assert agrees?(stack) unless stops_libdw?(stack)
    end
    assert_includes all.map { |stack| stack["names"].first(3) }, %w[clock_gettime@plt ask_time main]
    assert(all.any? { |stack| stack["names"].first.start_with?("_dl_runtime_resolve") })
    assert(all.any? { |stack| stack["frames"].first["module"] == "[vdso]" })
  end

  def test_every_instruction_out_of_a_signal_handler
    [[], ["on its own stack"]].each do |argument|
      all = stacks("marks", 20, scenes, "signal", *argument)
      assert_complete %w[leaf handler __restore_rt], all.first
      assert_equal %w[raise interrupted main], all.first["names"] & %w[raise interrupted main]
      assert_includes all.map { |stack| stack["names"].first }, "__restore_rt"
      all.each { |stack| assert stack["complete"] && agrees?(stack), stack.inspect }
    end
  end

  def test_ways_to_link
    [%w[-static], %w[-no-pie], %w[-fuse-ld=gold], %w[-fuse-ld=lld],
     %w[-g -fno-asynchronous-unwind-tables]].each do |flags|
      stack, = marks(scenes(*flags), "realigned")
      assert_complete %w[leaf realigned main], stack
      assert_equal "_start", stack["names"].last
    end
  end

  def test_musl
    binary = scenes("-static", compiler: "musl-gcc")
    assert_complete %w[leaf plain main], marks(binary, "plain").first
    assert_complete %w[leaf in_thread], marks(binary, "thread").first
    assert_complete %w[leaf handler __restore_rt __restore_sigs raise interrupted],
                    marks(binary, "signal").first
  end

  def test_roots_of_threads_and_coroutines
    assert_complete %w[leaf in_thread start_thread], marks(scenes, "thread").first
    stack, = marks(scenes, "coroutine")
    assert_complete %w[leaf plain __start_context], stack
    assert_equal 3, stack["names"].size
  end

  def test_root_of_a_fiber
    stack, = stacks("rests", 7, "/usr/bin/ruby", "--disable-gems", "-e",
                    "Fiber.new { syscall(7, 0, 0, -1) }.resume")
    assert stack["complete"], stack["names"].inspect
    refute_includes stack["names"], "ruby_run_node"
  end

  def test_a_page_that_was_not_copied_is_no_root
    cut = (0..4).map do |page|
      assert_complete %w[leaf large main],
                      marks(scenes, "large", environment: { "BLANK_PAGE" => page.to_s }).first
      stack, = marks(scenes, "large", environment: { "BLANK_PAGE" => page.to_s, "COPY_ONLY" => "1" })
      assert_equal stack["complete"] ? "_start" : "[truncated]", stack["names"].last
      !stack["complete"]
    end
    assert_includes cut, true
  end

  def test_generated_code
    with_frame, with_pushes, lost = marks(scenes, "generate")
    assert_complete ["leaf", "JS:with frame", "generate", "main"], with_frame
    assert_complete %w[leaf [jit] generate main], with_pushes
    assert_equal %w[leaf [jit] [truncated]], lost["names"]
    # Here the frame pointer is good, but it is the caller's.
    assert_complete %w[leaf [jit] generate main], marks(scenes("-O0"), "generate")[1]
  end

  def assert_through_jit(all)
    assert_operator all.count { |stack| stack["names"].include?("[jit]") }, :>, all.size / 2
    all.each { |stack| assert_equal "_start", stack["names"].last, stack["names"].inspect }
  end

  # Undoing an optimisation leaves frames that were never called, at which a stack is cut.
  def test_node
    assert_through_jit marks("node", "--no-opt", "-e", <<~SCRIPT)
      const f = (n, signal) => n ? [n].map(m => f(m - 1, signal)) : process.kill(process.pid, signal);
      for (let round = 1; round <= 20000; round++) f(5, round % 1000 ? 0 : 5);
    SCRIPT
  end

  def test_yjit
    need execute("ruby", "--yjit", "-e", "exit RubyVM::YJIT.enabled?").status.zero?, "YJIT"
    # A signal that the thread sends to itself, by tgkill.
    all = marks("ruby", "--disable-gems", "--yjit", "--yjit-call-threshold=1", "-e", <<~SCRIPT)
      def down(depth) = depth.zero? ? syscall(234, $$, $$, 5) : [1].each { down(depth - 1) }
      10.times { down(7) }
    SCRIPT
    assert_through_jit all
    assert_equal([7] * 10, all.map { |stack| stack["names"].count("rb_ary_each") })
  end

  def test_a_resting_thread_without_its_frame_pointer
    assert_complete %w[pause wait_for_ever rest main], stacks("rests", PAUSE, scenes("-O0"), "rest").first
    assert_equal %w[pause rest_above_alloca [truncated]],
                 stacks("rests", PAUSE, scenes("-O0"), "alloca").first["names"]
  end

  def test_a_process_that_is_gone
    stack, = stacks("gone", 0, scenes, "load", library("a.so"))
    assert_complete %w[leaf inner enter load main], stack
  end
end
