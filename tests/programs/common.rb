# frozen_string_literal: true

# What the recorded programs share. They run on every supported Ruby, without RubyGems.

require "json"

$stdout.sync = true

def wall_clock
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

def thread_clock
  Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)
end

def process_clock
  Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
end

def count_to(limit)
  count = 0
  count += 1 while count < limit
end

# Uses this much of the thread's own CPU time.
def burn(seconds)
  deadline = thread_clock + seconds
  count_to(2000) while thread_clock < deadline
end

# Adds the CPU time of a block to totals[name].
def measure(totals, name)
  start = thread_clock
  yield
  totals[name] = totals.fetch(name, 0) + thread_clock - start
end

def named_thread(name, &block)
  Thread.new(&block).tap { |thread| thread.name = name }
end

def report(facts)
  puts JSON.generate(facts)
end
