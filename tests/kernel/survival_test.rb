# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# A recorder that is stopped counts what it misses, and one that is killed leaves nothing behind.
class SurvivalTest < KernelTest
  TAPS = { syscall: "--syscalls rmdir", probe: "--probe tracepoint:syscalls:sys_enter_rmdir",
           kernel_stack: "--kernel __x64_sys_rmdir" }.freeze
  # Enough failures to overfill the smallest ring with events of these kinds.
  FLOODS = { TAPS.keys => 1000, %i[syscall] => 5000, %i[probe] => 6000, %i[kernel_stack] => 2000 }.freeze

  # The program can only finish if the stopped recorder doesn't hold it up.
  FLOODS.each do |kinds, count|
    guest "overflow is counted for #{kinds.join(' ')}", <<~SH, thorough: kinds.one? do
      start app ruby /programs/repeat.rb #{count}
      start_recorder app --pid $(cat app.pid) -r 0 --ring-size 256K #{TAPS.values_at(*kinds).join(' ')}
      kill -STOP $recorder
      wait_until grep -q 'State:.T' /proc/$recorder/status
      work app
      kill -CONT $recorder
      stop_recorder
      dismiss app
    SH
      kept = capture.events(*kinds)
      lost = analyze("info", "app.rtf")["lost"].fetch("kernel_ring_full")
      assert_equal kinds.sort, kept.map(&:kind).uniq.sort
      assert_operator lost, :>, 0
      assert_equal count * kinds.size, kept.size + lost
      assert_equal [lost.to_s], read("app.err").delete(",").scan(/(\d+) lost \(kernel_ring_full\)/).flatten
      assert_includes kept.first.stack.map(&:name), "Object#app_at_work"
    end
  end

  # The recorder dies while the program is inside probed functions, of the kernel and of libc, whose return
  # addresses the probes may have replaced. The kernel lets go of some things a moment later.
  def self.killing(mode)
    <<~SH
      start app ruby /programs/patient.rb
      app=$(cat app.pid)
      start_recorder app --pid $app --syscalls all --kernel do_semtimedop --kernel-attach #{mode} \\
          --probe usdt:ruby:object__create --probe uprobe:libc.so.6:syscall \\
          --probe tracepoint:sched:sched_switch
      : >app.begin
      wait_until grep -q '^220 ' /proc/$app/syscall
      ruby /programs/attachments.rb $app >during
      kill -9 $recorder
      wait $recorder || echo $? >killed
      for try in $(seq 60); do
          ruby /programs/attachments.rb $app >after
          [ -s after ] || break
          sleep 0.5
      done
      kill -USR1 $app
      wait_until wrote $app app.done
      dismiss app
    SH
  end

  %w[auto fentry kprobe].each do |mode|
    guest "nothing stays attached after a kill with #{mode}", killing(mode), thorough: mode != "auto" do
      assert_equal "137\n", read("killed")
      ["program", "map", "link", "enabled_functions do_semtimedop", "patched libc", "patched libruby"]
        .each { |sign| assert_match(/^#{sign}/, read("during")) }
      assert_empty read("after")
      assert_equal "interrupted", read("app.result")
    end
  end
end
