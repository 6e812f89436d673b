# frozen_string_literal: true

# What --syscalls adds to a call that it records, with its stack, beside `strace -f` without one; and to a
# call that it doesn't record. Then what --probe adds to a hit.

require_relative "common"

ROUNDS = 15
CALLS = 20_000
RUBY_PROGRAM = <<~RUBY
  def now = Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond)
  def descend(depth, &block) = depth.zero? ? yield : descend(depth - 1, &block)
  $stdout.sync = true
  while (count = $stdin.gets&.to_i)
    start = now
    descend(Integer(ARGV[0])) { count.times { Process.ppid } }
    puts (now - start).fdiv(count)
  end
RUBY

# The median time of a call, in nanoseconds.
def time_calls(*command, count: CALLS)
  IO.popen(command, "r+") do |program|
    times = Array.new(ROUNDS) do
      sleep 0.05
      program.puts(count)
      Float(program.gets)
    end
    median(times)
  end
end

def recorder(names)
  ["#{BIN}/rt-record", "-q", "-o", "app.rtf", "--syscalls", names, "--"]
end

def nanoseconds(time)
  "#{time.round} ns"
end

def compare(name, command)
  plain = time_calls(*command)
  ours = time_calls(*recorder("getppid"), *command) - plain
  strace = ["strace", "-f", "-o", File::NULL, "-e", "trace=getppid"]
  peer = time_calls(*strace, *command, count: CALLS / 10) - plain
  info = JSON.parse(IO.popen(["#{BIN}/rt-analyze", "info", "app.rtf", "--json"], &:read))
  is_whole = info["events"]["syscall"] >= ROUNDS * CALLS && info["lost"].keys.grep(/kernel/).empty?
  row("#{name}: added to a recorded call#{' (some were lost)' unless is_whole}", nanoseconds(ours),
      nanoseconds(peer), "1/#{(peer / ours).round(1)}", "1/5", is_whole && ours < peer / 5)
  File.size("app.rtf").fdiv(info["events"]["syscall"])
end

def time_untraced
  time = ->(*prefix) { time_calls(*prefix, "./syscaller", count: 10 * CALLS) }
  plain = time.call
  figure "A call with no recorder on the machine", nanoseconds(plain)
  figure "Added to a call that wasn't asked for, in any process",
         nanoseconds(time.call(*recorder("mkdir")) - plain)
  IO.popen([*recorder("getppid"), "cat"], "r+") do |bystander|
    bystander.puts
    bystander.gets
    figure "Added to one that was, in a process that isn't recorded", nanoseconds(time.call - plain)
  end
end

def time_probe(spec, program)
  command = ["ruby", "-e", program, "19"]
  recorded = time_calls("#{BIN}/rt-record", "-q", "-o", "app.rtf", "--probe", spec, "--", *command,
                        count: CALLS / 4)
  figure "Ruby, 25 frames deep: added to a hit of `--probe #{spec}`",
         nanoseconds(recorded - time_calls(*command))
end

benchmark "`--syscalls getppid` with stacks, beside `strace -f` without" do
  system("cc", "-O2", "-o", "syscaller", File.join(__dir__, "syscaller.c")) or abort "cc failed"
  sizes = [compare("C", ["./syscaller"])]
  [10, 50, 200].each do |depth|
    sizes << compare("Ruby, #{depth} frames deep", ["ruby", "-e", RUBY_PROGRAM, (depth - 6).to_s])
  end
  figure "Bytes a recorded call, at most", sizes.max.round(1)
  time_untraced
  ["uprobe:libc:getppid()", "tracepoint:sys_enter"].each { |spec| time_probe(spec, RUBY_PROGRAM) }
  time_probe("usdt:ruby:object__create", RUBY_PROGRAM.sub("Process.ppid", "Object.new"))
end
