# frozen_string_literal: true

# Spins for ever, or for that many seconds of processor time. It creates the file `spinning` once it does.

def step; end

def spin(seconds)
  finish = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + seconds
  loop do
    step
    count = 0
    count += 1 while count < 100_000
    break if Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) > finish
  end
end

File.write("spinning", "")
spin(ARGV.empty? ? Float::INFINITY : Float(ARGV[0]))
