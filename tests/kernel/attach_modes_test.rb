# frozen_string_literal: true

require "time"
require_relative "harness/kernel_test_case"

# --kernel finds failures whose error, duration and cause the program itself knows, however it is attached.
class AttachModesTest < KernelTest
  WAIT = %w[do_semtimedop __do_semtimedop].freeze
  REMOVAL = %w[__x64_sys_rmdir vfs_rmdir].freeze
  FUNCTIONS = [WAIT, REMOVAL].map { |entry, inner| "--kernel #{entry} --kernel-allow #{inner}" }.join(" ")
  CHOSEN = { "6.1" => "kprobe", "6.12" => "multi" }.freeze
  NANOSECONDS = { "ns" => 1, "us" => 1e3, "ms" => 1e6, "s" => 1e9 }.freeze

  # One stack, as it is printed. `rows` maps each followed function to its duration and result.
  Printed = Struct.new(:wall_time, :pid, :command, :user, :rows)

  def self.scene(options)
    <<~SH
      start bystander ruby /programs/repeat.rb 2
      start app ruby /programs/failures.rb
      start_recorder app --pid $(cat app.pid) -r 0 --print #{FUNCTIONS} #{options}
      cat /sys/kernel/tracing/enabled_functions >hooked
      cat /sys/kernel/debug/kprobes/list >kprobes
      work bystander
      work app
      stop_recorder
      dismiss app
    SH
  end

  # How the kernel says that we are attached.
  def mode
    assert_empty WAIT + REMOVAL - read("hooked").split
    return "fentry" if read("hooked").include?("bpf_trampoline")

    (WAIT + REMOVAL).all? { |name| read("kprobes").include?(" #{name}+") } ? "kprobe" : "multi"
  end

  def parse(text)
    text.scan(/^(\d{4}-\S+) (\S+) -> (\S+) +pid (\d+) tid \d+ \((.*?)\).*?\n(.*?)\n\n/m).map do |fields|
      date, from, to, pid, command, body = fields
      user, frames = body.split("Kernel stack:")
      rows = frames.scan(/^ +([\d.]+) (\w+) +\[(.*?)\] +(\w+)/).to_h do |value, unit, result, function|
        [function, [Float(value) * NANOSECONDS.fetch(unit), result]]
      end
      times = [from, to].map { |time| (Time.parse("#{date} #{time} UTC").to_r * SECOND).to_i }
      times[1] += 86_400 * SECOND if times[1] < times[0]
      Printed.new(times, Integer(pid), command, user, rows)
    end
  end

  def offline_text
    execute({ "TZ" => "UTC" }, program("rt-analyze"), "errors", "app.rtf").out
  end

  def assert_failures(text)
    stacks = parse(text)
    expected = ([WAIT.product(["-EAGAIN"])] * 2) + ([REMOVAL.product(["-ENOTEMPTY"])] * 4)
    assert_equal expected, stacks.map { |stack| stack.rows.transform_values(&:last).to_a }, text
    assert_equal [[Integer(read("app.pid")), "ruby"]], stacks.map { |stack| [stack.pid, stack.command] }.uniq
    waits("app").zip(stacks) { |wait, stack| assert_wait(wait, stack) }
    line = File.readlines("#{__dir__}/programs/stage.rb").index { |code| code.include?("Dir.rmdir") } + 1
    stacks.drop(2).zip(%w[tidy tidy tidy finale]) do |stack, method|
      assert_match(/<main>.*Object##{method} .*Object#remove_full_directory .*Dir.rmdir/m, stack.user)
      assert_match(%r{Object#remove_full_directory +/programs/stage.rb:#{line}$}, stack.user)
    end
  end

  # Printed durations have three digits. The recorder ties the clocks together by reading one after the other.
  def assert_wait(wait, stack)
    assert_match(/<main>.*#{wait.caller} .*Object#change_semaphore .*Kernel#syscall/m, stack.user)
    stack.rows.each_value do |duration, _|
      assert_includes wait.duration.min..(wait.duration.max * 1.005), duration
    end
    slack = SECOND / 5
    assert_operator stack.wall_time.first, :>=, wait.wall_time.min - slack
    assert_operator stack.wall_time.last, :<=, wait.wall_time.max + slack
    assert_operator stack.wall_time.last - stack.wall_time.first, :>=, wait.duration.min - 1000
  end

  def assert_exact_durations
    stacks = capture.events(:kernel_stack)
    assert_equal [*["EAGAIN"] * 2, *["ENOTEMPTY"] * 4], (stacks.map { |stack| stack[:error] })
    waits("app").zip(stacks) { |wait, stack| assert_includes wait.duration, stack[:duration] }
    assert_empty analyze("info", "app.rtf")["lost"]
  end

  # 6.1 has no kprobe.multi. Asking for what is chosen anyway is left to the thorough run.
  { "auto" => CHOSEN,
    "multi" => { "6.12" => "multi" },
    "kprobe" => { "6.1" => "kprobe", "6.12" => "kprobe" },
    "fentry" => { "6.1" => "fentry", "6.12" => "fentry" } }.each do |asked, used|
    script = scene(asked == "auto" ? "" : "--kernel-attach #{asked}")
    guest "#{asked} attaches", script, kernels: used.keys, thorough: [CHOSEN.key(asked)] do
      assert_equal used[kernel], mode
    end
    check("#{asked} stores errors and durations") { assert_exact_durations }
    check("#{asked} is shown offline") { assert_failures(offline_text) }
    check("#{asked} is printed live") { assert_failures(read("app.out")) }
  end

  guest "multi is refused", <<~SH, kernels: %w[6.1] do
    attempt multi rt-record -o app.rtf #{FUNCTIONS} --kernel-attach multi -- touch ran
  SH
    assert_equal 125, attempt("multi").status
    assert_match(/kprobe.multi.*--kernel-attach/m, attempt("multi").err)
    refute_path_exists path("ran")
    refute_path_exists path("app.rtf")
  end

  guest "a launched command", "launch app failures errors #{FUNCTIONS}", thorough: %w[6.12] do
    assert_failures(offline_text)
    refute_empty capture.events(:sample)
  end
end
