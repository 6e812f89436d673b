# frozen_string_literal: true

# Threads wake while the collector compacts the pages that their objects are in. Prints how often anything
# touched a page that the collector had protected.

GC.disable
objects = []
start = Queue.new
threads = Array.new(150) do |index|
  2000.times { objects << Object.new }
  Thread.new { start.pop && sleep(0.004 * (1.03**(index * 37 % 150))) }
end
objects.select!.with_index { |_, index| index.odd? }
GC.enable
threads.each { start << true }
Thread.pass until start.empty?
before = GC.stat(:read_barrier_faults)
GC.compact
puts GC.stat(:read_barrier_faults) - before
