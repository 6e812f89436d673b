# frozen_string_literal: true

# Two workers that spin, one twice as long as the other, and a sleeper: in threads, or in Ractors.

require_relative "common"

# The work is counted, because a thread's CPU clock means nothing once threads share a kernel thread.
def light(rounds)
  rounds.times { count_to(10_000) }
end

def heavy(rounds)
  (rounds * 2).times { count_to(10_000) }
end

def nap
  sleep 0.6
end

start = thread_clock
500.times { count_to(10_000) }
rounds = (0.4 * 500 / (thread_clock - start)).ceil

totals = {}
if ARGV[0] == "ractors"
  ractors = %w[light heavy nap].map do |name|
    Ractor.new(name, rounds) do |own, count|
      Thread.current.name = own
      measure(spent = {}, own) { own == "nap" ? nap : __send__(own, count) }
      spent
    end
  end
  ractors.each { |ractor| totals.merge!(ractor.respond_to?(:value) ? ractor.value : ractor.take) }
else
  [named_thread("nap") { nap }, named_thread("light") { light(rounds) },
   named_thread("heavy") { heavy(rounds) }].each(&:join)
end
report(totals.merge(total: process_clock, description: RUBY_DESCRIPTION))
