# frozen_string_literal: true

# Two enumerators that take turns, with raise and throw between the turns.

require_relative "common"

def produce_odd(yielder)
  loop { yielder << count_to(3000) }
end

def produce_even(yielder)
  loop { yielder << count_to(3000) }
end

def unwind
  catch(:done) { throw :done }
  raise "stop"
rescue RuntimeError
  count_to(500)
end

start = wall_clock
odd = Enumerator.new { |yielder| produce_odd(yielder) }
even = Enumerator.new { |yielder| produce_even(yielder) }
deadline = thread_clock + 1
# The clock is a system call, and ptrace sees too little of what follows one, so it is seldom read.
100.times { [odd.next, even.next, unwind] } while thread_clock < deadline
report(elapsed: wall_clock - start)
