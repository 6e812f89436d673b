# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# The details of --kernel: paths, call traces, arguments, filters, and what is lost or refused.
class FunctionsTest < KernelTest
  Stack = Struct.new(:event, :frames, :calls) do
    # The followed frames, as [name, error].
    def path
      followed = frames.reject { |frame| frame[:result_kind].zero? }
      followed.map { |frame| [FunctionsTest.name_of(frame), frame[:error]] }
    end

    def names
      frames.map { |frame| FunctionsTest.name_of(frame) }
    end

    def arguments(name)
      frames.find { |frame| FunctionsTest.name_of(frame) == name }&.[](:arguments)
    end
  end

  def self.name_of(call)
    call[:place].first.name
  end

  def stacks(file = "app.rtf")
    by_thread = capture(file).events(:kernel_stack, :kernel_call).group_by { |event| event.thread.key }
    by_thread.values.flatten(1).slice_before { |event| event.kind == :kernel_stack }.map do |head, *parts|
      assert_equal head[:frames] + head[:calls], parts.size
      Stack.new(head, parts.first(head[:frames]), parts.drop(head[:frames]))
    end
  end

  def opening(path)
    found = stacks.select { |stack| stack.arguments("do_filp_open")&.include?(%(pathname="#{path})) }
    assert_equal 1, found.size, path
    found.first
  end

  def lost(file = "app.rtf")
    analyze("info", file)["lost"].fetch("kernel_event_missed", 0)
  end

  def assert_path
    stack = opening("/tmp/absent/file")
    assert_equal %w[__x64_sys_openat do_filp_open walk_component].product(["ENOENT"]), stack.path
    assert_equal %w[entry_SYSCALL_64_after_hwframe do_syscall_64 __x64_sys_openat do_sys_openat2 do_filp_open
                    path_openat link_path_walk walk_component], (stack.names.map { |name| name[/\w+/] })
    assert_equal(-Errno::ENOENT::Errno, stack.frames.last[:result])
    assert_includes stack.event.stack.map(&:name), "Object#missing"
    assert_equal 0, lost
  end

  def assert_calls
    calls = opening("/tmp/absent/file").calls
    assert_equal [["__x64_sys_openat", 0, "ENOENT"], ["do_filp_open", 1, "ENOENT"],
                  ["walk_component", 2, "NULL"], ["walk_component", 2, "ENOENT"], ["putname", 1, ""]],
                 (calls.map { |call| [self.class.name_of(call), call[:depth], call[:error]] })
    assert_equal calls.sort_by { |call| -call[:lead] }, calls
    assert_operator calls[1][:duration], :>, calls[2][:duration] + calls[3][:duration]
    assert_equal 'name="/tmp/absent/file"', calls.last[:arguments]
  end

  def assert_long_trace
    stack = opening("/tmp/../")
    assert_equal [%w[__x64_sys_openat ENOENT], %w[do_filp_open ENOENT]], stack.path.first(2)
    assert_operator stack.event[:omitted], :>, 0
    # The kernel walks the path a second time if its first, lockless, try is disturbed.
    assert_includes 803..1605, stack.calls.size + stack.event[:omitted]
  end

  def assert_arguments
    stack = opening("/tmp/nnn")
    assert_match(%r{\Adfd=-100, pathname="/tmp/n{122}"\.\.\., op=0xffff\h{12}\z},
                 stack.arguments("do_filp_open"))
    assert_equal "ENAMETOOLONG", stack.event[:error]
    refute_match(%r{/proc/version}, read("printed"))
  end

  def assert_module
    stack = stacks.find { |each| each.names.last == "bm_register_write" }
    assert_equal [%w[bm_register_write EINVAL]], stack.path
    assert_equal "[binfmt_misc]", stack.frames.last[:place].first.module
    assert_match(/, buffer=0x\h+, count=#{':this:is:no:format'.size}, /, stack.frames.last[:arguments])
  end

  def assert_no_branches
    assert_match(/warning: --lbr gives no branches, because this processor keeps no record/, read("stderr"))
    assert_match(/--lbr gives no branches/, capture.events(:notice).map { |notice| notice[:text] }.join)
    assert_equal [0], stacks.map { |stack| stack.event[:branches] }.uniq
  end

  %w[auto fentry].each do |mode|
    guest("the path with #{mode}", <<~SH, modules: %w[binfmt_misc]) { assert_path }
      load_module binfmt_misc
      mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
      rt-record -r 0 -o app.rtf --kernel-attach #{mode} --print --kernel-calls --kernel-args --lbr=any \\
          --kernel __x64_sys_openat --kernel 'bm_reg*_write [binfmt*]' --kernel-allow 'do_filp_ope?' \\
          --kernel-allow walk_component --kernel-allow putname --kernel-allow 'path_open*' \\
          --kernel-deny path_openat --ignore-errors ENOTDIR -- ruby /programs/kernel_failures.rb \\
          await_names missing present not_a_directory too_long far bad_format await_print >printed
      umount /proc/sys/fs/binfmt_misc
    SH
    check("the calls with #{mode}") { assert_calls }
    check("a long trace keeps its path with #{mode}") { assert_long_trace }
    check("arguments with #{mode}") { assert_arguments }
    check("a module with #{mode}") { assert_module }
    check("--lbr warns with #{mode}") { assert_no_branches }
  end

  # The verifier drops code that the options don't ask for, and says how much it went through.
  guest "filters", <<~'SH' do
    count='cat /proc/$PPID/fdinfo/* 2>/dev/null | grep verified_insns >$0; exec ruby /programs/kernel_failures.rb "$@"'
    rt-record -r 0 -o errors.rtf --kernel __x64_sys_close --kernel do_filp_open --errors enotdir,EBADF,ENAMETOOLONG \
        --ignore-errors ENAMETOOLONG -- sh -c "$count" plain missing not_a_directory too_long bad_descriptor present
    rt-record -r 0 -o slow.rtf --kernel __x64_sys_poll --kernel do_filp_open --successes --slower-than 290ms \
        --lbr -- sh -c "$count" branches missing nap present
  SH
    assert_equal [[%w[do_filp_open ENOTDIR]], [%w[__x64_sys_close EBADF]]],
                 stacks("errors.rtf").map(&:path).last(2)
    assert_empty stacks("errors.rtf").map { |stack| stack.event[:error] } - %w[ENOTDIR EBADF]
    assert_includes stacks("slow.rtf").map(&:path), [["__x64_sys_poll", ""]]
    assert_operator stacks("slow.rtf").map { |stack| stack.event[:duration] }.min, :>=, 290_000_000
  end

  check "the verifier takes the code for branches" do
    plain, branches = %w[plain branches].map { |name| read(name).scan(/\d+/).sum(&:to_i) }
    assert_operator branches, :>, plain + 50
  end

  guest "missed returns and interrupts", <<~'SH' do
    rt-record -r 0 -o app.rtf --kernel fifo_open --kernel update_process_times --successes -- \
        ruby /programs/kernel_failures.rb crowd spin
  SH
    assert_equal [[["fifo_open", ""]]], stacks.map(&:path).uniq
    assert_operator lost, :>, 0
    assert_equal 41, stacks.size + lost
    assert_match(/only so many calls at once.*--kernel-attach fentry/, read("stderr"))
    assert_match(/interrupts called .* \d+ times .* left out; --all-processes/, read("stderr"))
  end

  guest "a dry run", <<~'SH' do
    rt-record --dry-run --kernel 'vfs_re?d' --kernel-allow 'vfs_read*' --kernel-deny vfs_readv --kernel-allow do_exit \
        --kernel-allow migrate_disable --kernel-allow '*memcpy' --kernel-allow '*_rcu_read_lock' --kernel-allow fput
    cp /sys/kernel/debug/kprobes/list kprobes
  SH
    assert_match(/\Aentry +vfs_read +integer or error\nfollow /, read("stdout"))
    ["follow +vfs_readlink +integer", "follow +fput +void", "skip +vfs_readv +denied",
     "skip +do_exit +never returns", "skip +migrate_disable +unsafe",
     "skip +_*memcpy +the kernel can't trace it"].each do |line|
      assert_match(/^#{line}/, read("stdout"))
    end
    refute_match(/__pfx_/, read("stdout"))
    mode = kernel == "6.1" ? "kprobes" : "kprobe.multi"
    assert_match(/would follow \d+ kernel functions \(1 entry\) with #{mode};/, read("stderr"))
    assert_empty read("kprobes")
  end

  guest "a stdout that is blocked or closed", <<~'SH', thorough: %w[6.1] do
    mkfifo blocked
    exec 3<>blocked
    rt-record -r 0 -o blocked.rtf --print --kernel do_filp_open -- ruby /programs/kernel_failures.rb flood >&3
    rt-record -r 0 -o closed.rtf --print --kernel do_filp_open -- ruby /programs/kernel_failures.rb flood | true
    exec 3>&-
    rm blocked
  SH
    %w[blocked closed].each { |name| assert_operator stacks("#{name}.rtf").size, :>=, 300 }
    assert_match(/--print ends early, since stdout is still full/, read("stderr"))
    assert_match(/--print ended early \(stdout: Broken pipe\)/, read("stderr"))
  end

  guest "interrupts of the whole system", <<~'SH', thorough: true do
    rt-record -r 0 -o app.rtf --all-processes --kernel update_process_times --successes -- \
        ruby /programs/kernel_failures.rb spin
  SH
    assert_equal [["[interrupt]"]], stacks.map { |stack| stack.event.stack.map(&:name) }.uniq
    assert_includes stacks.first.names, "hrtimer_interrupt"
  end

  guest "fentry misses no returns", <<~'SH', thorough: true do
    rt-record -r 0 -o app.rtf --kernel-attach fentry --kernel fifo_open --successes -- \
        ruby /programs/kernel_failures.rb crowd
  SH
    assert_equal 41, stacks.size + lost
    assert_operator stacks.size, :>, 30
  end

  guest "an exec, and a name with control characters", <<~'SH', thorough: true do
    rt-record -r 0 -o app.rtf --print --successes --kernel-args --kernel __x64_sys_execve --kernel do_mkdirat -- \
        sh -c 'exec /bin/busybox mkdir "$(printf "a\033b")"' >printed
  SH
    execs = stacks.select { |stack| stack.path.first == ["__x64_sys_execve", ""] }
    assert_equal [["[before exec]"]], (execs.map { |stack| stack.event.stack.map(&:name) })
    assert_includes read("printed"), 'name="a\x1Bb"'
  end

  # The page allocator calls it with a zone's lock held, once the processor's own list of pages is empty.
  guest "an entry function under the allocator's lock", <<~'SH', thorough: true do
    for mode in auto fentry; do
        rt-record -r 0 -o $mode.rtf --kernel-attach $mode --kernel __mod_zone_page_state --successes -- \
            sh -c 'for each in 1 2 3; do dd if=/dev/zero of=/dev/null bs=96M count=1; done'
    done
    rt-record -r 0 -o all.rtf --all-processes --kernel __mod_zone_page_state --successes -- \
        sh -c 'for each in 1 2 3; do dd if=/dev/zero of=/dev/null bs=96M count=1; done'
  SH
    %w[auto fentry all].each do |name|
      assert_includes stacks("#{name}.rtf").flat_map(&:names), "get_page_from_freelist"
    end
  end

  guest "without tracefs", <<~'SH', thorough: true do
    unshare -m sh -c 'umount -l /sys/kernel/tracing /sys/kernel/debug
        rt-record -r 0 -o app.rtf --kernel do_filp_open --kernel-allow memcpy -- ruby /programs/kernel_failures.rb missing
        ! rt-record -o none.rtf --kernel memcpy -- true'
  SH
    assert_match(/mount -t tracefs/, read("stderr"))
    assert_match(/the kernel refused to attach 1 of the functions, such as _*memcpy/, read("stderr"))
    assert_match(/the kernel refuses \S+ on all that --kernel names/, read("stderr"))
    assert_includes stacks.map(&:path), [%w[do_filp_open ENOENT]]
  end

  guest "a signal during a slow attach", <<~'SH', thorough: true do
    rt-record -o app.rtf --kernel-attach kprobe --kernel 'ext4_*' -- touch ran &
    wait_until grep -q ext4_ /sys/kernel/debug/kprobes/list
    kill $!
    attempt recorder wait $!
    wait_until sh -c '! grep -q . /sys/kernel/debug/kprobes/list'
  SH
    assert_equal 128 + Signal.list["TERM"], attempt("recorder").status
    refute_path_exists path("ran")
  end

  guest "the whole kernel", <<~'SH', kernels: %w[6.12], thorough: true do
    attempt mkdir rt-record -r 0 -o app.rtf --kernel __x64_sys_mkdir --kernel-allow '*' --kernel-calls -- mkdir /tmp/a/b
  SH
    assert_match(/following \d\d,\d\d\d kernel functions/, attempt("mkdir").err)
    assert_equal %w[__x64_sys_mkdir do_mkdirat filename_create], stacks.first.path.map(&:first).first(3)
    assert_equal %w[step_into ENOENT], stacks.first.path.last
  end
end
