# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# One probe of each kind passes each kernel's verifier and fires.
class ProbeKindsTest < KernelTest
  def hits(name)
    capture.events(:probe).select { |hit| hit[:name].end_with?(name) }
  end

  def callers(hits)
    hits.map { |hit| hit.stack.map(&:name).grep(/tidy|finale/).first }
  end

  guest "a USDT probe", <<~SH do
    record app failures --probe usdt:ruby:raise --probe uprobe:libc.so.6:rmdir \\
        --probe tracepoint:syscalls:sys_enter_rmdir --probe tracepoint:sched:sched_switch
  SH
    classes = hits("raise").map { |hit| hit[:arguments][/"Errno::(\w+)"/, 1] }
    assert_equal (["EAGAIN"] * 2) + (["ENOENT"] * 7) + (["ENOTEMPTY"] * 4), classes
    assert_equal [*["Object#tidy"] * 3, "Object#finale"], callers(hits("raise").last(4))
  end

  check "a uprobe" do
    assert_equal [*["Object#tidy"] * 3, "Object#finale"], callers(hits("libc:rmdir"))
  end

  check "a tracepoint" do
    assert_equal [*["Object#tidy"] * 3, "Object#finale"], callers(hits("sys_enter_rmdir"))
    hits("sys_enter_rmdir").each { |hit| assert_includes hit[:arguments], '"app.full"' }
  end

  check "a tracepoint in the scheduler" do
    sleeps = hits("sched_switch").select { |hit| hit.stack.map(&:name).include?("Turnstile#wait_long") }
    refute_empty sleeps
    sleeps.each { |hit| assert_match(/prev\.pid=#{read('app.pid')}\b/, hit[:arguments]) }
  end
end
