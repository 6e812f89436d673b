# frozen_string_literal: true

require_relative "harness/kernel_test_case"

# The samplers and the agent on Debian's kernels, whose verifiers are stricter than newer ones and whose
# defaults are closed, on a machine with a gap in its processor numbers.
class RecorderTest < KernelTest
  def assert_stack(pattern, *arguments)
    assert_match pattern, folded(*arguments).keys.map { |stack| stack.join(";") }.join("\n")
  end

  guest "a running process", <<~'SH' do
    cat /sys/devices/system/cpu/online >processors
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    su user -c 'echo $$ >pid; exec taskset -c 2 ruby /programs/spin.rb' &
    wait_until test -e spinning
    # sample NAME PATTERN OPTION...: until the capture has such a frame.
    sample() {
        name=$1 pattern=$2
        shift 2
        start_recorder $name --flush 200ms --pid "$(cat pid)" "$@"
        wait_until shows tree $pattern
        stop_recorder
    }
    sample bpf 'block.in.Object#spin' --backend bpf
    sample attached 'Object#step' -r 0 --trace calls
    sample native 'block.in.Object#spin' --native-all --kernel-stacks
    attempt refused su user -c "rt-record -o refused.rtf -d 1 --pid $(cat pid)"
    kill "$(cat pid)"
    su user -c 'rt-record -q -o ptrace.rtf -- ruby /programs/spin.rb 1'
    echo 0 >/proc/sys/kernel/yama/ptrace_scope
  SH
    assert_equal "0,2\n", read("processors")
    assert_stack(/^<main>;Object#spin;Kernel#loop;block in Object#spin$/, "bpf.rtf")
  end

  check "the agent attaches" do
    assert_stack(/Object#spin;.*Object#step$/, "attached.rtf", "--profile", "call-count")
  end

  check "native stacks" do
    assert_stack(/__libc_start_main;.*ruby_run_node;.*<main>;.*Object#spin/, "native.rtf")
  end

  check "Yama is explained" do
    assert_equal 125, attempt("refused").status
    assert_match(/no permission to read process .*Yama.*rt-record -- COMMAND/, attempt("refused").err)
  end

  check "Yama lets a user record a command" do
    assert_stack(/Object#spin;Kernel#loop;block in Object#spin$/, "ptrace.rtf")
  end

  guest "a processor that was offline for a moment is sampled again", <<~'SH' do
    prepare late
    ruby -e 'File.write("pid", $$); File.read("late.begin"); load "/programs/spin.rb"' &
    wait_until test -s pid
    start_recorder replugged --backend bpf --flush 200ms --pid $!
    kill -STOP $recorder
    echo 0 >/sys/devices/system/cpu/cpu2/online
    echo 1 >/sys/devices/system/cpu/cpu2/online
    kill -CONT $recorder
    wait_until grep -q 'came online' replugged.err
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    taskset -p 4 "$(cat pid)"
    : >late.begin
    wait_until shows tree 'block.in.Object#spin'
    stop_recorder
    kill "$(cat pid)"
    echo 3 >/proc/sys/kernel/perf_event_paranoid
  SH
    assert_match(/came online can't be sampled: kernel.perf_event_paranoid/, read("replugged.err"))
    assert_stack(/Object#spin;Kernel#loop;block in Object#spin$/, "replugged.rtf")
  end

  # Without BPF a child is found by searching, and an emulated machine does that only once a second.
  guest "perf events are closed to a user", <<~'SH', programs: %w[/usr/bin/sha1sum] do
    cp /proc/sys/kernel/perf_event_paranoid paranoid
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    echo 'ulimit -t $1; exec /bin/sha1sum /dev/zero' >hash
    attempt closed su user -c 'rt-record -o closed.rtf -- ruby -e "system(%(sh hash 4))"'
    echo 2 >/proc/sys/kernel/perf_event_paranoid
    attempt perf su user -c 'rt-record -q -o perf.rtf -- sh hash 1'
    cp paranoid /proc/sys/kernel/perf_event_paranoid
    echo 0 >/proc/sys/kernel/yama/ptrace_scope
  SH
    assert_match(/native code shows as \[unknown\], because .*perf_event_paranoid is 3/,
                 attempt("closed").err)
  end

  check "perf events sample a native program for a user" do
    assert_stack(/__libc_start_main;.*sha1sum\+/, "perf.rtf")
  end

  guest "a block is recorded", <<~'SH' do
    echo 1 >/proc/sys/kernel/yama/ptrace_scope
    su user -c 'ruby -I/lib/rtrace -rrtrace -e "def step; end; Rtrace.record(%(block.rtf)) { 70.times { step } }"'
    echo 0 >/proc/sys/kernel/yama/ptrace_scope
  SH
    functions = analyze("top", "block.rtf", "--profile", "call-count")["functions"]
    assert_equal 70, functions.find { |function| function["name"] == "Object#step" }["self"]
  end
end
