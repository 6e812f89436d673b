# frozen_string_literal: true

require "probing"

# Which processes --probe reaches, and what it leaves behind in them.
class RecordProbesReachTest < ProbingTest
  def sales
    counts("shop:sale").transform_keys { |arguments| arguments[/"(.*)"/, 1] }
  end

  # Returns its pid, and a pipe on which a line ends each "wait".
  def start_shop(*words, command: [shop])
    input, feed = IO.pipe
    [Integer(start(*command, *words, in: input)[1]), feed]
  end

  def start_as(prefix, *arguments, **options)
    FileUtils.rm_f(path("app.rtf"))
    pid = background(*prefix, *recorder("-o", "app.rtf", *arguments), err: path("recorder.log"), **options)
    wait_until("the capture exists") { File.exist?(path("app.rtf")) }
    pid
  end

  # The first byte of `sell`, and the semaphore, at the addresses that nm gives.
  def marks(pid)
    base = File.read("/proc/#{pid}/maps").hex
    @symbols ||= execute("nm", shop).out
    %w[sell sale_is_watched].map do |name|
      File.binread("/proc/#{pid}/mem", 1, base + @symbols[/^.* #{name}$/].hex)
    end
  end

  def test_a_commands_libraries_are_foreseen_without_the_loaders_cache
    need_ruby_probes
    need system("unshare", "--mount", "true"), "mount namespaces"
    without_cache = ["unshare", "--mount", "sh", "-c",
                     'mount --bind /dev/null /etc/ld.so.cache && exec "$@"', "-"]
    result = execute(*without_cache, *recorder("-o", "app.rtf", *probes("usdt:ruby:raise"), "--"),
                     *script("3.times { raise IndexError rescue nil }"))
    assert_equal 0, result.status, result.err
    assert_equal 3, hits("ruby:raise").grep(/IndexError/).size
  end

  def test_threads_and_forks_from_the_first_instruction
    [[], AS_OLD_KERNEL].each do |prefix|
      FileUtils.rm_f(path("seen"))
      pid = start_as(prefix, *probes(SALE, "uprobe:shop:_start()"), "--", shop, "50", "threads", "fork")
      wait_for_hit("early")
      FileUtils.touch(path("seen"))
      assert_equal 0, finish(pid), recorder_log
      assert_equal({ "tea" => 50, "thread" => 400, "child" => 100 }, sales.tap { |all| all.delete("early") })
      assert_equal 1, hits("shop:_start").size
      assert_match(/a new process .* first hits may be missing/, notices.join)
    end
  end

  def test_a_bystander_is_untouched_and_a_killed_recorder_leaves_nothing
    [[], AS_OLD_KERNEL].each do |prefix|
      bystander, bystander_feed = start_shop("wait")
      target, feed = start_shop("wait", "50", "wait", "50")
      untouched = marks(target)
      pid = start_as(prefix, *probes(SALE, "uprobe:shop:sell()"), "--pid", target)
      assert_equal [["\xCC".b, "\1"], untouched], [marks(target), marks(bystander)]
      feed.puts
      wait_until("the sales are in the file") { hits("shop:sell").size == 50 }
      Process.kill("KILL", pid)
      finish(pid)
      wait_until("the code and the semaphore are as before") { marks(target) == untouched }
      [feed, bystander_feed].each(&:close)
      assert_equal [0, 0], [finish(target), finish(bystander)]
    end
  end

  def test_a_library_that_is_loaded_later
    %w[libplugin.so libother.so].each { |name| File.binwrite(path(name), File.binread(plugin)) }
    options = probes("usdt:libplugin:shop:plugin", "usdt:./libother.so:shop:*(int round)", "usdt:no:such")
    result = record!(*options, "--", shop, "plugin", "./libother.so", "await-plugin", "./libplugin.so")
    assert_equal [100, 100], counts("shop:plugin").values_at("round=1", "arg0=1")
    assert_match(/libplugin.so got its probes a moment after it was loaded/, notices.join)
    refute_match(/libother/, notices.join)
    assert_match(/--probe usdt:no:such matched nothing/, notices.join)
    assert_match(/nothing matches usdt:no:such yet/, result.err)
  end

  def test_a_program_that_is_written_over_keeps_none_of_the_old_breakpoints
    # Where the first has its function, the second has the middle of a constant.
    old, new = ["nop; nop; nop; nop; price: movl $1, %eax", "price: movabsq $0x1111111111111111, %rax"]
               .map.with_index do |code, index|
      File.write(path("price#{index}.c"), <<~C)
        __asm__(".text; .globl price; .type price, @function; .p2align 6; #{code}; ret");
        long price(void);
        int main(void) { __builtin_printf("%lx\\n", price()); }
      C
      assert_equal 0, execute("cc", "-o", "price#{index}", "price#{index}.c").status
      "./price#{index}"
    end
    result = record!(*probes("uprobe:#{old}:price()"), "--", "sh", "-c", "cp #{new} #{old}; exec #{old}")
    assert_equal "#{'1' * 16}\n", result.out
    assert_match(/price0 was written to/, notices.join)
  end

  def test_a_semaphore_that_lld_puts_in_a_page_of_two_segments
    need execute("ld.lld", "--version").status.zero?, "lld"
    record!(*probes(SALE), "--", build(File.join(SOURCES, "shop.c"), "-ldl", "-fuse-ld=lld"), "await", "50")
    assert_equal({ "tea" => 50 }, sales)
  end

  def test_an_exec_by_another_thread
    record!(*probes(SALE), "--", shop, "threads", "exec-in-thread", "await", "50")
    assert_equal({ "thread" => 400, "tea" => 50 }, sales)
  end

  def test_a_deleted_program_in_a_container
    unshare = %w[unshare --pid --mount --fork --mount-proc --kill-child]
    need execute(*unshare, "true").status.zero?, "the right to make namespaces"
    Dir.mkdir(path("inside"))
    script = 'mount -t tmpfs none inside && cp "$0" inside && exec inside/shop "$@"'
    inner, feed = start_shop("wait", "50", command: [*unshare, "sh", "-c", script, shop])
    target = Integer(File.read("/proc/#{@children.last}/task/#{@children.last}/children"))
    File.delete("/proc/#{target}/root#{path('inside/shop')}")
    pid = start_as([], *probes(SALE, "uprobe:#{path('inside/shop')}:sell"), "--pid", target)
    feed.close
    assert_equal [1, 0], [inner, finish(pid)], recorder_log
    assert_equal [{ "tea" => 50 }, { 'item="tea", count=1' => 50 }], [sales, counts("shop:sell")]
  end

  def test_hits_that_overflow_the_ring_are_counted
    target, feed = start_shop("wait", "20000", "wait")
    pid = start_as([], *probes(SALE), "--ring-size", "256K", "--pid", target)
    Process.kill("STOP", pid)
    wait_until("the recorder has stopped") { File.read("/proc/#{pid}/stat").include?(") T ") }
    feed.close
    finish(target)
    Process.kill("CONT", pid)
    assert_equal 0, finish(pid), recorder_log
    dropped = info["lost"].fetch("kernel_ring_full")
    assert_equal 20_000, sales["tea"] + dropped
  end
end
