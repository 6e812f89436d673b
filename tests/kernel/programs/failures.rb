# frozen_string_literal: true

# Fails in known ways. NAME.times has each wait's two ends by its own clocks.

require_relative "stage"

def timed(label)
  clocks = [Process::CLOCK_MONOTONIC, Process::CLOCK_REALTIME]
  before = clocks.map { |clock| Process.clock_gettime(clock, :nanosecond) }
  yield
rescue Errno::EAGAIN
  after = clocks.map { |clock| Process.clock_gettime(clock, :nanosecond) }
  File.write("#{NAME}.times", "#{label} #{before.zip(after).join(' ')}\n", mode: "a")
end

# Only `pass` gets through.
class Turnstile
  def wait_long
    change_semaphore(-1, 0.3)
  end

  def wait_briefly
    change_semaphore(-1, 0.04)
  end

  def pass
    change_semaphore(1, 0)
    change_semaphore(-1, 0)
  end
end

def read_missing
  File.read("missing")
rescue Errno::ENOENT
  nil
end

def tidy
  3.times { remove_full_directory }
end

perform do
  turnstile = Turnstile.new
  timed("Turnstile#wait_long") { turnstile.wait_long }
  turnstile.pass
  timed("Turnstile#wait_briefly") { turnstile.wait_briefly }
  7.times { read_missing }
  tidy
  finale
end
