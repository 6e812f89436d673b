# frozen_string_literal: true

# Threads in the states that the argument names, until it is killed.

require_relative "common"

def spin
  loop { count_to(1000) }
end

case ARGV[0]
when "four"
  named_thread("sleeper") { sleep }
  named_thread("popper") { Queue.new.pop }
  worker = named_thread("spinner with a name past fifteen bytes") { spin }
when "contended"
  named_thread("spinner") { spin }
  worker = named_thread("napper") { loop { sleep 0.001 } }
  reader, writer = IO.pipe
  spawn("yes", out: writer)
  named_thread("reader") { loop { reader.sysread(1) } }
when "parallel"
  require "zlib"
  # Slow to compress, with little output: from 3.4 on, Zlib takes the GVL whenever its buffer is full.
  data = Random.new(1).bytes(1 << 20).unpack1("b*")
  named_thread("deflater") { loop { Zlib::Deflate.deflate(data, Zlib::BEST_COMPRESSION) } }
  worker = named_thread("spinner") { spin }
when "crowd"
  Integer(ARGV[1]).times { |index| named_thread("idle #{index}") { loop { sleep 0.5 + (index / 200.0) } } }
  worker = named_thread("sleeper") { sleep }
else
  puts "ready"
  spin
end
sleep 0.05
puts "ready"
worker.join
