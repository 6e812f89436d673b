# frozen_string_literal: true

# Allocates known objects and collects, after a line on stdin. Prints what Ruby itself says of that.
Cart = Class.new

def fill
  300.times { Cart.new }
end

GC.start
$stdin.gets
fill
Thread.new { 20.times { Cart.new } }.join
before = GC.stat
GC::Profiler.enable
GC.start
GC.start(full_mark: false)
kept = Array.new(100_000) { |index| "string #{index}" }
20.times { Thread.new { 10_000.times { |index| "litter #{index}" } }.join }
GC.start
GC.disable
after = GC.stat
puts [before[:count], after[:count], after[:major_gc_count] - before[:major_gc_count]].join(" ")
GC::Profiler.raw_data.each do |cycle|
  puts "#{cycle[:GC_TIME]} #{cycle[:GC_FLAGS].values_at(:gc_by, :major_by).compact.join(', ')}"
end
kept.clear
$stdout.flush
