# frozen_string_literal: true

# What the guest's programs share. The last argument names the files by which the prelude directs them.

NAME = ARGV.last
SYSTEM_CALLS = { semget: 64, semtimedop: 220, bpf: 321 }.freeze

# Kernel#syscall refuses a string with a NUL, so that goes by its address.
def system_call(name, *arguments)
  words = arguments.map { |value| value.is_a?(String) ? [value].pack("P").unpack1("J") : value }
  syscall(SYSTEM_CALLS.fetch(name), *words)
end

# Raises EAGAIN after that many seconds, unless the change is one that needn't wait.
def change_semaphore(change, seconds)
  system_call(:semtimedop, SEMAPHORE, [0, change, 0].pack("Sss"), 1, [0, (seconds * 1e9).round].pack("qq"))
end

SEMAPHORE = system_call(:semget, 0, 1, 0o600)
FULL_DIRECTORY = "#{NAME}.full"

def remove_full_directory
  Dir.rmdir(FULL_DIRECTORY)
rescue Errno::ENOTEMPTY
  nil
end

def finale
  remove_full_directory
end

def perform
  [FULL_DIRECTORY, "#{FULL_DIRECTORY}/inside"].each { |name| Dir.mkdir(name) }
  File.write("#{NAME}.pid", Process.pid)
  File.read("#{NAME}.begin")
  yield
  File.write("#{NAME}.done", "done")
  File.read("#{NAME}.end")
end
