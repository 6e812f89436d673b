# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# What --probe does only with tracefs mounted, or for the whole system.
class ProbesTest < KernelTest
  def hits(file, name)
    capture(file).events(:probe).select { |hit| hit[:name] == name }
  end

  guest "events of tracefs beside raw tracepoints and strings", <<~'SH' do
    rt-record -r 0 -o app.rtf --probe tracepoint:syscalls:sys_*_mkdir --probe tracepoint:sched:sched_process_exec \
      --probe tracepoint:sched_process_exit --probe 'uprobe:libc:mkdir(str path,uint mode)' -- \
      ruby -e 'Thread.new { Dir.mkdir("made", 0o750) }.join; Dir.mkdir("made", 0o700) rescue nil'
  SH
    arguments = ->(name) { hits("app.rtf", name).map { |hit| hit[:arguments] } }
    assert_equal ['pathname="made", mode=488', 'pathname="made", mode=448'].sort,
                 arguments["tracepoint:sys_enter_mkdir"].sort
    assert_equal ["ret=-17", "ret=0"], arguments["tracepoint:sys_exit_mkdir"].sort
    assert_equal ['path="made", mode=448', 'path="made", mode=488'], arguments["libc:mkdir"].sort
    assert_match(/\.filename=".*ruby"/, arguments["tracepoint:sched_process_exec"].first)
  end

  guest "probes of processes by their name", <<~'SH', thorough: true do
    rt-record -o all.rtf --comm ruby --probe usdt:ruby:raise --probe 'uprobe:libc:rmdir(str path)' &
    wait_until test -s all.rtf
    ruby -e 'fork { 3.times { Dir.rmdir("absent") rescue nil } }; Process.wait'
    rmdir other || true
    kill $!
    wait $!
  SH
    assert_equal(['path="absent"'] * 3, hits("all.rtf", "libc:rmdir").map { |hit| hit[:arguments] })
    assert_equal(3, hits("all.rtf", "ruby:raise").count { |hit| hit[:arguments].include?("Errno::ENOENT") })
  end

  guest "an event of a module", <<~'SH', modules: %w[sunrpc], thorough: true do
    load_module sunrpc
    rt-record --probe list --probe 'tracepoint:sunrpc:svc_register' >listed
    rt-record -r 0 -o app.rtf --probe 'tracepoint:sunrpc:svc_register' -- ruby -e 0
  SH
    assert_match(/tracepoint:svc_register\(.*str program/, read("listed"))
  end

  # An outsider's first hit comes under the allocator's lock or the scheduler's.
  guest "tracepoints under locks, for the whole system", <<~'SH', thorough: true do
    ruby -e 'Array.new(40) { Thread.new { sleep 0.5 until File.exist?("go"); sleep 0.1; "x" * 400_000 } }.each(&:join)' &
    threads=$!
    rt-record -o app.rtf --all-processes --probe tracepoint:mm_page_alloc_zone_locked --probe tracepoint:sched_switch &
    wait_until test -s app.rtf
    touch go
    wait $threads
    kill $!
    wait $!
  SH
    assert_operator hits("app.rtf", "tracepoint:sched_switch").map { |hit| hit.thread.tid }.uniq.size, :>, 40
  end
end
