# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# Whose events are recorded. Each program fails to remove a directory a number of times that is its own.
class ScopeTest < KernelTest
  TAPS = "--syscalls rmdir --probe tracepoint:syscalls:sys_enter_rmdir --kernel __x64_sys_rmdir"
  COUNTS = { "target" => 3, "chosen" => 5, "bystander" => 7 }.freeze

  # The kernel names `chosen` after the link, which doesn't suggest a Ruby.
  def self.scene(options, target: true)
    <<~SH
      ln -s /bin/ruby chosen
      start target ruby /programs/repeat.rb 3
      start chosen ./chosen /programs/repeat.rb 5
      start bystander ruby /programs/repeat.rb 7
      start_recorder app #{options} #{'--pid $(cat target.pid)' if target}
      echo $recorder >recorder.pid
      for name in bystander chosen target; do work $name; done
      stop_recorder
      for name in bystander chosen target; do dismiss $name; done
      rm chosen
    SH
  end

  def pid(name)
    Integer(read("#{name}.pid"))
  end

  # Exactly these programs' events are there, under their own pids and Ruby methods.
  def assert_recorded(*names)
    expected = names.to_h { |name| [[pid(name), ["Object##{name}_at_work"]], COUNTS[name]] }
    %i[syscall probe kernel_stack].each do |kind|
      removals = capture.events(kind).reject { |event| kind == :syscall && event[:name] == "write" }
      found = removals.map do |event|
        [event.thread.process.pid, event.stack.map(&:name).grep(/\AObject#\w+_at_work\z/)]
      end
      assert_equal expected, tally(found), kind
    end
    refute_includes capture.processes.map(&:pid), pid("recorder")
  end

  def refute_in_file(*names)
    contents = execute("zstd", "-dc", "app.rtf", binmode: true).out
    assert_includes contents, "remove_full_directory"
    names.each do |name|
      refute_includes contents, name
      refute_includes capture.processes.map(&:pid), pid(name)
    end
  end

  def sampled_pids
    capture.events(:sample).map { |sample| sample.thread.process.pid }.uniq
  end

  guest "nothing of another process is recorded unasked", scene(TAPS), thorough: %w[6.12] do
    assert_recorded "target"
    refute_in_file "chosen", "bystander"
    assert_equal [pid("target")], capture.processes.map(&:pid)
  end

  # The recorder's own writes would show.
  guest "all processes", scene("#{TAPS} --syscalls write --all-processes --flush 50ms", target: false) do
    assert_recorded "target", "chosen", "bystander"
    assert_empty sampled_pids
  end

  guest "all processes and a target", scene("#{TAPS} --all-processes"), thorough: true do
    assert_recorded "target", "chosen", "bystander"
    assert_equal [pid("target")], sampled_pids
  end

  guest "a command name", scene("#{TAPS} --comm chosen", target: false), thorough: %w[6.12] do
    assert_recorded "chosen"
    refute_in_file "bystander"
    assert_equal [pid("chosen")], capture.processes.map(&:pid)
  end

  guest "a command name and a target", scene("#{TAPS} --comm chosen"), thorough: %w[6.1] do
    assert_recorded "target", "chosen"
    refute_in_file "bystander"
    assert_equal [pid("target")], sampled_pids
  end

  # The recorder and two programs are in the namespace. The bystander is outside it, and works when they have.
  def self.nested_scene(options)
    <<~SH
      start bystander ruby /programs/repeat.rb 7
      cat >inside <<'INSIDE'
      . /etc/prelude
      start target ruby /programs/repeat.rb 3
      start chosen ruby /programs/repeat.rb 5
      start_recorder app #{options} --pid $(cat target.pid)
      echo $recorder >recorder.pid
      work target
      work chosen
      wait_until test -e bystander.done
      stop_recorder
      INSIDE
      unshare -pf --mount-proc sh -e inside &
      namespace=$!
      wait_until wrote $namespace chosen.done
      work bystander
      wait $namespace
    SH
  end

  guest "a target in a pid namespace", nested_scene(TAPS), thorough: %w[6.12] do
    assert_operator pid("target"), :<, 10
    assert_recorded "target"
    assert_equal [pid("target")], sampled_pids
  end

  guest "all processes of a pid namespace", nested_scene("#{TAPS} --all-processes"), thorough: %w[6.1] do
    assert_recorded "target", "chosen"
    refute_includes execute("zstd", "-dc", "app.rtf", binmode: true).out, "bystander"
  end
end
