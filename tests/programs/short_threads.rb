# frozen_string_literal: true

# Half of its CPU time is the main thread's, and half that of threads which live for two milliseconds.

require_relative "common"

def main_work
  burn(0.002)
end

def brief_work
  burn(0.002)
end

start = wall_clock
until process_clock > 3
  main_work
  named_thread("brief") { brief_work }.join
end
report(total: process_clock, elapsed: wall_clock - start)
