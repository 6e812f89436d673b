# frozen_string_literal: true

# Splits its CPU time among methods in the way that the argument names, and reports what it measured.

require_relative "common"
require "zlib"

TOTALS = {} # rubocop:disable Style/MutableConstant
RANDOM = Random.new(7)

%w[alpha beta gamma].each do |name|
  eval("def #{name}(&block); measure(TOTALS, '#{name}', &block); end", binding, __FILE__, __LINE__) # rubocop:disable Security/Eval
end

def spin_until(time)
  count_to(200) while wall_clock < time
end

case ARGV[0]
when "mixed"
  until process_clock > Float(ARGV[1] || 4)
    alpha { burn(RANDOM.rand(0.012)) }
    beta { burn(RANDOM.rand(0.006)) }
    gamma { burn(RANDOM.rand(0.002)) }
  end
when "one_call"
  data = RANDOM.bytes(1 << 20)
  measure(probe = {}, :call) { Zlib::Deflate.deflate(data) }
  data *= (1 / probe[:call]).ceil
  alpha { Zlib::Deflate.deflate(data) }
  beta { burn(TOTALS["alpha"]) }
when "periodic"
  period = 1 / Float(ARGV[1])
  start = wall_clock
  (Float(ARGV[2]) / period).to_i.times do |index|
    alpha { spin_until(start + ((index + 0.3) * period)) }
    beta { spin_until(start + ((index + 1) * period)) }
  end
when "bursts"
  until process_clock > 3.5
    alpha { burn(0.0005) }
    beta { burn(0.001) }
    sleep 0.0003
  end
when "garbage"
  # Objects that live on make the steps of a collection long. ptrace misses the start of each.
  kept = []
  until process_clock > 1.5
    alpha { 100_000.times { |index| kept[index] = Array.new(10) } }
    beta { burn(0.01) }
  end
  TOTALS["gc"] = GC.stat[:time]&.fdiv(1000)
end
report(TOTALS.merge(total: process_clock))
