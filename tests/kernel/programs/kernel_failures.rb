# frozen_string_literal: true

# Makes the kernel fail in known ways. Each argument names one of these methods.
def attempt
  yield
rescue SystemCallError
  nil
end

def missing
  attempt { File.open("/tmp/absent/file") }
end

def not_a_directory
  attempt { File.open("/proc/version/file") }
end

def too_long
  attempt { File.open("/tmp/#{'n' * 300}") }
end

def present
  File.open("/proc/version").close
end

# Each of its 800 parts is a call of walk_component.
def far
  attempt { File.open("/#{'tmp/../' * 400}absent") }
end

def bad_descriptor
  attempt { syscall(3, 999) } # close
end

def bad_format
  attempt { File.write("/proc/sys/fs/binfmt_misc/register", ":this:is:no:format") }
end

def nap
  syscall(7, 0, 0, 300) # poll
end

# Forty threads wait in fifo_open at once, and then this one lets them go.
def crowd
  File.mkfifo("fifo")
  threads = Array.new(40) { Thread.new { File.open("fifo").close } }
  places = -> { Dir["/proc/self/task/*/wchan"].map { |path| File.read(path) } }
  sleep 0.05 until places.call.grep(/wait_for_partner|fifo_open/).size == threads.size
  File.open("fifo", "w") { threads.each(&:join) }
  File.unlink("fifo")
end

def spin
  nil until Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID) > 0.5
end

# Until the recorder has found this Ruby.
def await_names
  until File.read("printed").include?("Object#await_names")
    attempt { File.open("/tmp/the_start") }
    sleep 0.1
  end
end

# Until the recorder has printed this failure, and so has named the stacks before it.
def await_print
  attempt { File.open("/tmp/the_end") }
  sleep 0.05 until File.read("printed").include?("the_end")
end

def flood
  300.times { missing }
end

# Or each exception would search it for the guest's missing encodings.
$LOAD_PATH.clear
ARGV.each { |name| send(name) }
