# frozen_string_literal: true

# Two threads that each hold the lock that the other wants. It prints their backtraces, by Ruby's own account.

require_relative "common"

# Moves money between two accounts, and takes their locks in the order given.
class Bank
  def transfer(from, to)
    from.synchronize do
      Thread.pass until to.locked?
      to.lock
    end
  end
end

locks = [Mutex.new, Mutex.new]
threads = [named_thread("debit") { Bank.new.transfer(*locks) },
           named_thread("credit") { Bank.new.transfer(*locks.reverse) }]
Thread.pass until threads.all?(&:stop?)
places = threads.to_h do |thread|
  [thread.name, thread.backtrace_locations.map { |frame| "#{frame.path}:#{frame.lineno}" }]
end
report(places)
# Waiting for IO keeps Ruby from ending the deadlock with an exception.
reader, _writer = IO.pipe
reader.read
