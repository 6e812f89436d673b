# frozen_string_literal: true

# Works, sleeps or does both in threads, and checks every result, until its stdin closes. For each
# line there it calls `answer` and prints a line.

require_relative "common"

TEXT = Array.new(4096) { |index| (index % 251).chr }.join.freeze

# Uses the vector registers, floating point and the allocator, where a clumsy interruption would show.
def work
  raise "wrong bytes" unless (TEXT * 8).byteslice(4096 * 7, 4096) == TEXT
  raise "wrong sum" unless (1..100).sum { |number| Math.sqrt(number * number) }.to_s == "5050.0"
end

def nap(seconds)
  start = wall_clock
  sleep seconds
  raise "woke early" if wall_clock - start < seconds
end

def answer
  work
end

def serve
  while $stdin.gets
    answer
    puts "answered"
  end
end

Thread.abort_on_exception = true
%w[CHLD USR1 URG WINCH].each { |signal| trap(signal) { abort "got SIG#{signal}" } }
puts "ready"
case ARGV.fetch(0)
when "busy"
  server = Thread.new { serve }
  [work, Thread.pass] while server.alive?
when "sleeping"
  serve
else
  queue = Queue.new
  Array.new(2) { Thread.new { loop { [work, nap(0.001), queue << 1] } } }
  Thread.new { loop { queue.pop && Thread.new { work }.join } }
  Thread.new { serve }.join
end
puts "correct"
