# frozen_string_literal: true

# Sits inside semtimedop until a signal comes, and then fails and allocates as usual.

require_relative "stage"

trap("USR1") { nil }
perform do
  begin
    system_call(:semtimedop, SEMAPHORE, [0, -1, 0].pack("Sss"), 1, 0)
  rescue Errno::EINTR
    File.write("#{NAME}.result", "interrupted")
  end
  Object.new
  finale
end
