# frozen_string_literal: true

# attachments.rb PID: lists what the kernel says is attached, to itself and to that Ruby's code.

require_relative "stage"

# By the numbers of BPF_PROG_GET_NEXT_ID and its like.
{ "program" => 11, "map" => 12, "link" => 31 }.each do |kind, command|
  id = 0
  loop do
    request = [id, 0, 0].pack("LLL")
    system_call(:bpf, command, request, request.bytesize)
    puts "#{kind} #{id = request.unpack1('@4L')}"
  rescue Errno::ENOENT
    break
  end
end

%w[tracing/enabled_functions debug/kprobes/list tracing/kprobe_events tracing/uprobe_events].each do |list|
  File.foreach("/sys/kernel/#{list}") { |line| puts "#{File.basename(list)} #{line}" }
end

# A uprobe is a breakpoint in the process's copy of the code.
File.open("/proc/#{ARGV[0]}/mem") do |memory|
  File.read("/proc/#{ARGV[0]}/maps").scan(%r{^(\h+)-(\h+) r-xp (\h+) .* (/.*)}) do |from, to, offset, file|
    code = memory.pread(to.hex - from.hex, from.hex)
    puts "patched #{File.basename(file)}" if code != File.binread(file, code.bytesize, offset.hex)
  end
end
