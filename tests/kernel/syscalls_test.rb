# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# --syscalls, beside strace on the same kernel.
class SyscallsTest < KernelTest
  CALLS = "execve,openat,close,write,mkdir,rmdir,readlink,newfstatat,semget,semtimedop"

  # { [call, error] => count }
  def by_strace
    calls = read("strace.log").scan(/^\d+ +(\w+)\(.*\) += (?:-1 (E\w+)|\d+)/)
    assert_equal read("strace.log").lines.size, calls.size
    tally(calls)
  end

  def by_rtrace
    tally(capture.events(:syscall).map { |call| [call[:name], call[:error][/.+/]] })
  end

  guest "counts and errors equal those of strace", <<~SH do
    mkdir straced
    cd straced
    start app strace -f -qq -e signal=none -e trace=#{CALLS} -o ../strace.log ruby /programs/failures.rb
    work app
    : >app.end
    wait
    cd ..
    launch app failures tree --syscalls #{CALLS} -r 0
  SH
    assert_equal [2, 4], by_strace.values_at(%w[semtimedop EAGAIN], %w[rmdir ENOTEMPTY])
    assert_equal by_strace, by_rtrace
    report = analyze("syscalls", "app.rtf")
    assert_equal by_strace.values.sum, report["count"]
    assert_equal by_strace.sum { |(_, error), count| error ? count : 0 }, report["error_count"]
    assert_nil report["lost"]["kernel_ring_full"]
  end

  check "calls are under their Ruby methods" do
    assert_equal 7, count_of("app.rtf", "syscalls", /Object#read_missing;IO.read;openat\z/)
    assert_equal 3, count_of("app.rtf", "syscalls", /Object#tidy;.*;Dir.rmdir;rmdir\z/)
    assert_equal 2, count_of("app.rtf", "syscalls", /Turnstile#pass;.*;Kernel#syscall;semtimedop\z/)
  end

  check "a wait lasts as long as the program says" do
    waits("app").each do |wait|
      calls = capture.events(:syscall).select do |call|
        call[:name] == "semtimedop" && call.stack.map(&:name).include?(wait.caller)
      end
      assert_equal 1, calls.size
      assert_includes wait.duration, calls[0][:duration]
    end
  end

  # Small pages take long to free, and the recorder finds the program gone meanwhile.
  guest "a thread that is slow to exit stays one thread", <<~'SH' do
    rt-record -o app.rtf --syscalls exit_group -- \
        ruby --disable-gems -e 'PR_SET_THP_DISABLE = 41; syscall(157, PR_SET_THP_DISABLE, 1, 0, 0, 0)' \
        -e '$kept = "x" * (32 << 20); exit!(0)'
  SH
    assert_equal ["main"], (analyze("info", "app.rtf")["threads"].map { |thread| thread["name"] })
    assert_equal ["main"], (capture.events(:syscall).map { |call| call.thread.name })
  end
end
