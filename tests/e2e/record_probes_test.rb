# frozen_string_literal: true

require "probing"

# What --probe finds, and what it makes of each hit.
class RecordProbesTest < ProbingTest
  def test_arguments_of_notes_and_functions
    record!(*probes("usdt:shop:operands", SALE, "uprobe:shop:weigh", "uprobe:#{shop}:take_*",
                    "uprobe:shop:count_eight(long,long,long,long,long,u8 sixth,int seventh,str eighth)"),
            "--", shop, "operands", "strings")
    assert_equal %w[-7 255 -1 -2 20 30 40 0.5 [unreadable]],
                 hits("shop:operands").join.scan(/=([^,]*)/).flatten
    assert_equal ['arg0=1, arg1=2, arg2=3, arg3=4, arg4=5, sixth=6, seventh=-7, eighth="eighth"'],
                 hits("shop:count_eight")
    assert_match(/\Alabel="net", tare=-3, is_wet=true, price=\[unreadable\], bytes=0x\h+, size=2\z/,
                 hits("shop:weigh").first)
    assert_match(/\Ardi=9, rsi=/, hits("shop:take_pair").first, "a struct by value leaves only the registers")
    items = ["\"a \\\"b\\\"\\\\\\n\e[2J\"", "NULL", "[unreadable]", %("#{'x' * 256}"), %("#{'x' * 256}"...),
             '"untouched"']
    assert_equal items.map.with_index(1) { |item, count| "item=#{item}, count=#{count}" }, hits("shop:sale")
    refute_includes tool!("rt-analyze", "probes", "app.rtf").out, "\e"
  end

  def test_a_copy_that_is_left_out_is_named_and_a_list_of_arguments_wins
    File.write(path("copies.c"), <<~C)
      int total(int count) { return count; }
      int copy(void) __asm__("total.constprop.0");
      int copy(void) { return 0; }
      int main(void) { return total(7) - 7 + copy(); }
    C
    assert_equal 0, execute("cc", "-o", "copies", "copies.c").status
    record!(*probes("uprobe:copies:tot*", "uprobe:copies:total(int items)"), "--", "./copies")
    assert_equal ["items=7"], hits("copies:total")
    assert_match(/misses the calls to copies .* total\.constprop\.0/, notices.join)
  end

  def beginnings
    build(File.join(SOURCES, "beginnings.c"), "-fcf-protection=none")
  end

  def test_functions_that_a_uprobe_would_harm_or_miscount_are_left_out
    result = record!(*probes("uprobe:beginnings:_begins_*()"), "--", beginnings)
    assert_equal execute(beginnings).out, result.out
    assert_equal ["beginnings:_begins_plainly"] * 3, (events(:probe).map { |hit| hit[:name] })
    assert_match(/leaves out functions of .*beginnings/, notices.join)
    %w[locked by_swapping with_flags by_repeating with_a_call].each do |name|
      result = tool("rt-record", "--probe", "list", "--probe", "uprobe:#{beginnings}:_begins_#{name}")
      assert_match(/_begins_#{name} begins with an instruction that/, result.err)
    end
  end

  def test_a_function_and_the_note_that_it_begins_with_both_fire
    [[], AS_OLD_KERNEL].each do |prefix|
      options = probes("uprobe:beginnings:noted()", "usdt:shop:first(long count)")
      result = execute(*prefix, *recorder("-o", "app.rtf", "--force", *options), "--", beginnings)
      assert_equal 0, result.status, result.err
      assert_equal 3, hits("beginnings:noted").size
      assert_equal ["count=4294967295"] * 3, hits("shop:first")
    end
  end

  def test_a_note_on_a_nop_that_the_kernel_may_turn_into_a_call_is_refused
    list = [program("rt-record"), "--probe", "list", "--probe", "usdt:#{beginnings}:shop:wide"]
    assert_includes execute(*AS_OLD_KERNEL, *list).out, "usdt:shop:wide()"
    need Gem::Version.new(`uname -r`[/\d+\.\d+/]) >= Gem::Version.new("6.18"), "Linux 6.18"
    assert_match(/shop:wide is a nop of five bytes/, execute(*list).err)
  end

  def test_tracepoints_of_the_recorded_threads_only
    background("sh", "-c", "while :; do sleep 0.02; done")
    [[], AS_OLD_KERNEL].each do |prefix|
      options = probes("tracepoint:sched/sched_process_exec", "tracepoint:sched:sched_process_f*")
      result = execute(*prefix, *recorder("-o", "app.rtf", "--force", *options), "--", "/bin/sh", "-c",
                       "/bin/true; /bin/sleep 0.1; exit")
      assert_equal 0, result.status, result.err
      programs = hits("tracepoint:sched_process_exec").map { |hit| hit[/filename="(.*)"/, 1] }
      assert_equal %w[/bin/sh /bin/sleep /bin/true], programs.sort
      forks = hits("tracepoint:sched_process_fork")
      assert_equal 2, forks.size
      forks.each { |hit| assert_match(/\.comm="sh", \w+\.pid=\d+(, [\w.]+=\[other process\]){2}\z/, hit) }
    end
  end

  def record_garbage(*options)
    need_ruby_probes
    input, feed = IO.pipe
    pid = start_recorder(*options, "--", RUBY, "--disable-gems", File.join(SOURCES, "garbage.rb"),
                         in: input, out: path("said"))
    wait_until("Ruby is known") { tool("rt-analyze", "info", "app.rtf").out.include?("ruby #{VERSION}") }
    feed.close
    assert_equal 0, finish(pid), recorder_log
    counts, *cycles = File.readlines(path("said"), chomp: true)
    first, last, majors = counts.split.map { |count| Integer(count) }
    pauses = events(:gc).select { |pause| pause[:cycle].between?(first + 1, last) }
    [pauses.sort_by(&:time), last - first, majors, cycles]
  end

  def test_allocation_sites_and_pauses_of_ruby
    pauses, count, majors, cycles = record_garbage(*probes("usdt:ruby:gc__*", "usdt:ruby:object__create"))
    file = File.join(SOURCES, "garbage.rb")
    carts = counts("ruby:object__create").select { |arguments, _| arguments.include?('"Cart"') }
    site = %(class="Cart", file="#{file}", line=)
    assert_equal({ "#{site}7" => 300, "#{site}13" => 20 }, carts)
    starts = pauses.select { |pause| pause[:flags].anybits?(2) }
    assert_equal [count, majors], [starts.size, starts.count { |pause| pause[:flags].odd? }]
    assert_equal(cycles.map { |cycle| cycle.split(" ", 2).last }, starts.map { |pause| pause[:reason] })
    assert_equal(starts.size, pauses.uniq { |pause| [pause[:cycle], pause[:reason], pause[:flags] & 1] }.size)
    # The profiler counts CPU time, so no load makes the last collection's pause shorter than that.
    assert_operator starts.last[:duration], :>, Float(cycles.last.split.first) * SECOND / 2
    assert(pauses.all? { |pause| pause[:mark] + pause[:sweep] <= pause[:duration] })
    assert(pauses.each_cons(2).all? { |one, other| one.time - 1000 <= other.time - other[:duration] })
  end

  def test_pauses_are_not_doubled_by_the_agent
    pauses, count, = record_garbage(*probes("usdt:ruby:gc__*"), "--trace", "gc")
    assert_equal(count, pauses.count { |pause| pause[:flags].anybits?(2) })
    assert_operator hits("ruby:gc__mark__begin").size, :>=, count
  end

  def test_every_probe_of_ruby_at_once_through_a_wrapper
    need_ruby_probes
    source = "def pay() end; require 'monitor'; TracePoint.new(:call) {}.enable { pay }; " \
             "raise IOError rescue p 7"
    File.write(path("wrapper"), "#!/usr/bin/env sh\nexec #{RUBY} --disable-gems -e \"$1\"\n", perm: 0o755)
    result = record!(*probes("usdt:ruby:*"), "--", "./wrapper", source)
    assert_equal "7\n", result.out
    assert_includes hits("ruby:method__entry"), 'class="Object", method="pay", file="-e", line=1'
    assert_includes hits("ruby:require__entry"), 'path="monitor", file="-e", line=1'
    assert_includes hits("ruby:raise"), 'class="IOError", file="-e", line=1'
    assert_includes hits("ruby:parse__begin").join, 'file="-e"'
  end

  def test_lists_what_readelf_finds_without_running_the_command
    library = need_ruby_probes
    listed = tool!("rt-record", "--probe", "list", "--", RUBY, "-e", "File.write('ran', '')").out
    names = execute("readelf", "-n", library).out.scan(/Provider: ruby\s+Name: (\w+)/).flatten.uniq.sort
    assert_equal names, listed.scan(/^  usdt:ruby:(\w+)\(/).flatten
    assert_includes listed, "usdt:ruby:object__create(str class, str file, int line)"
    assert_match(/^  tracepoint:sched_switch\(bool \w+, str \w+\.comm, int \w+\.pid/, listed)
    refute File.exist?(path("ran"))
  end

  def test_lists_for_a_process_for_nothing_and_for_a_spec
    input, feed = IO.pipe
    pid, = start(shop, "wait", in: input)
    list = ["rt-record", "--probe", "list", "--pid", pid]
    assert_includes tool!(*list).out, "usdt:shop:sale(word arg0, int arg1)"
    assert_match(/tracepoint:sched_switch.*add --pid/m, tool!("rt-record", "--probe", "list").out)
    listed = tool!(*list, "--probe", "uprobe:c:pthread_cond_wait()").out
    feed.close
    assert_equal %w[pthread_cond_wait pthread_cond_wait@GLIBC_2.2.5], listed.scan(/libc:(.*)\(/).flatten
  end

  def test_what_cannot_match_is_an_error_before_the_start
    {
      "kprobe:open" => /expected usdt:PROVIDER:NAME/, "uprobe:open" => /expected uprobe:LIB:FUNCTION/,
      "uprobe:libc:open(text path)" => /The types are str/, "tracepoint:no_such" => /no such tracepoint/,
      "usdt:shop:no_such" => /shop has no such probe/, "usdt:shop:sale(str,int,int)" => /only 2 arguments/,
      "uprobe:libc:no_such" => /libc.* has no such function/, "uprobe:./no_such:main" => /is missing/,
      "uprobe:libc:strlen" => /IFUNC.*uprobe:libc:__strlen_\*/, "uprobe:libc:*()" => /more than \d+ functions/
    }.each do |spec, message|
      # Listing judges as recording does, and is quicker.
      mode = spec.match?(/\*|shop:no/) ? %w[-o app.rtf] : %w[--probe list]
      result = tool("rt-record", *mode, "--probe", spec, "--", shop, "wait")
      assert_equal [125, ""], [result.status, result.out], spec
      assert_match message, result.err
    end
    refute File.exist?(path("app.rtf"))
  end

  def test_a_damaged_file_is_searched_safely
    bytes = File.binread(shop)
    note = bytes.index("stapsdt\0")
    random = Random.new(7)
    20.times do
      damaged = bytes.dup
      6.times { damaged.setbyte(note - 12 + random.rand(260), random.rand(256)) }
      6.times { damaged.setbyte(random.rand(note...bytes.size), random.rand(256)) }
      File.binwrite(path("damaged"), damaged)
      result = tool("rt-record", "--probe", "list", "--probe", "usdt:./damaged:*:*", "--probe",
                    "uprobe:./damaged:*")
      assert_includes [0, 125], result.status
      refute_match(/[\x00-\x09\x0b-\x1f]/n, result.out.b)
    end
  end

  def test_an_ordinary_user_can_list_and_is_told_what_recording_takes
    FileUtils.cp([program("rt-record"), shop], @dir)
    File.chmod(0o777, @dir)
    user = %w[setpriv --reuid 65534 --regid 65534 --clear-groups ./rt-record]
    assert_match(/usdt:shop:sale.*takes root/m, execute(*user, "--probe", "list", "--", "./shop").out)
    assert_match(/no permission.*sudo/, execute(*user, *probes(SALE), "-o", "app.rtf", "--", "./shop").err)
  end
end
