# frozen_string_literal: true

# Programs whose calls and objects are known by counting. The argument picks one.

require_relative "common"

# Each method's name says what it does.
class Known
  Kept = Class.new
  Dropped = Class.new
  class Failure < StandardError; end

  def leaf; end

  def twice
    leaf
    leaf
  end

  def fib(number)
    number < 2 ? number : fib(number - 1) + fib(number - 2)
  end

  def fails
    raise Failure
  end

  def fails_below
    [1].each { fails }
  end

  def rescues
    fails_below
  rescue Failure
    leaf
  end

  def throws
    throw :out
  end

  def catches
    catch(:out) { [1].map { throws } }
    leaf
  end

  def breaks
    [1, 2].each { |number| return leaf if number == 1 }
  end

  define_method(:made) { leaf }
  define_method(:made_fails) { fails }

  def uses_made
    made
    made_fails
  rescue Failure
    leaf
  end

  def overflows
    overflows
  end

  def overflows_in_c
    [1].each { overflows_in_c }
  end

  def survives(name)
    __send__(name)
  rescue SystemStackError
    leaf
    [1].each { [1].each { twice } }
  end

  def produces(yielder, name)
    3.times { yielder << __send__(name) }
  end

  def left; end
  def right; end

  def waits
    Fiber.yield
  end

  def naps(seconds)
    sleep seconds
  end

  def keeps(count)
    Array.new(count) { Kept.new }
  end

  def drops(count)
    count.times { Dropped.new }
  end
end

KNOWN = Known.new

def compact
  GC.respond_to?(:compact) ? GC.compact : GC.start
end

def unwinding
  10.times { %i[rescues catches breaks uses_made].each { |name| KNOWN.__send__(name) } }
end

def overflow
  %i[overflows overflows_in_c].each { |name| KNOWN.survives(name) }
  KNOWN.twice
end

def fibers
  sides = %i[left right].map { |name| Enumerator.new { |yielder| KNOWN.produces(yielder, name) } }
  3.times { sides.each(&:next) }
  # These are left suspended, and freed, and their addresses used again.
  20.times do
    Array.new(20) { Fiber.new { KNOWN.waits } }.each(&:resume)
    GC.start
  end
  Array.new(600) { Fiber.new { [KNOWN.waits, KNOWN.twice] } }.each(&:resume).each(&:resume)
end

def threads
  Array.new(4) { |index| named_thread("worker #{index}") { KNOWN.fib(18 + index) } }.each(&:join)
  200.times do |round|
    Thread.new { KNOWN.twice }.join
    GC.start if (round % 20).zero?
  end
  killed = named_thread("killed") { KNOWN.naps(60) }
  Thread.pass until killed.stop?
  killed.kill.join
end

def family
  KNOWN.twice
  pids = [fork { 3.times { KNOWN.left } }, fork { 4.times { KNOWN.right } && exit!(0) },
          fork { 5.times { KNOWN.made } && Process.kill("KILL", Process.pid) }]
  pids << spawn(RbConfig.ruby, "--disable-gems", "-e", "def spawned; end; 6.times { spawned }")
  pids.each { |pid| Process.wait(pid) }
  7.times { KNOWN.breaks }
  report(parent: Process.pid, children: pids)
  exec(RbConfig.ruby, "--disable-gems", "-e", "def replaced; end; 8.times { replaced }")
end

# Code is made, called, moved and freed, and other code takes its place.
def churn
  300.times do |round|
    klass = Class.new
    klass.class_eval("def made_#{round}; end", __FILE__, __LINE__) # def made_1; end
    (1 + (round % 3)).times { klass.new.__send__("made_#{round}") && nil }
    KNOWN.twice
    compact if (round % 30).zero?
  end
end

def mixed
  KNOWN.fib(10)
  3.times { KNOWN.naps(0.03) }
  KNOWN.catches
end

def garbage
  3.times { GC.start }
  KNOWN.drops(300_000)
  GC.start(full_mark: false)
  compact
  Array.new(40) { "x" * 2_000_000 }
  GC.start
end

def objects
  $kept = KNOWN.keeps(5000) # rubocop:disable Style/GlobalVars
  KNOWN.drops(20_000)
  $kept.select!.with_index { |_, index| (index % 5).zero? } # rubocop:disable Style/GlobalVars
  2.times { compact }
  400.times { $kept.pop } # rubocop:disable Style/GlobalVars
  KNOWN.drops(20_000)
end

def ractors
  KNOWN.drops(100)
  made = Array.new(20) do
    KNOWN.drops(5000)
    Ractor.new { Array.new(20_000) { "x" * 100 }.size }
  end
  raise unless made.sum { |ractor| ractor.respond_to?(:value) ? ractor.value : ractor.take } == 400_000

  KNOWN.twice
end

def collections
  [GC.count, GC.stat(:major_gc_count)]
end

require "rbconfig"
before = collections
__send__(ARGV.fetch(0))
report(before: before, after: collections)
