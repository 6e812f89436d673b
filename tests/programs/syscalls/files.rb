# frozen_string_literal: true

# Makes known numbers of system calls from known methods. It waits for a line before it starts, and each
# process waits for the end of the input before it exits.

# Writes to nowhere.
class Journal
  def initialize
    @file = File.open(File::NULL, "w")
  end

  def append(count)
    count.times { @file.pwrite("line", 0) }
  end

  def rotate(count)
    count.times { @file.pwrite("header", 0) }
  end
end

def read_missing
  File.read("missing")
rescue Errno::ENOENT
  nil
end

def remake_folder
  Dir.mkdir(".")
rescue Errno::EEXIST
  nil
end

def in_thread(journal)
  journal.append(30)
end

def in_child(journal)
  journal.append(5)
  Process.getpriority(Process::PRIO_PROCESS, 0)
  $stdin.read
  exit!(0)
end

GC.disable
$stdin.gets
journal = Journal.new
500.times do
  journal.append(2)
  journal.rotate(1)
end
7.times { read_missing }
3.times { remake_folder }
Thread.new { in_thread(journal) }.join
system("cat", "absent", err: File::NULL)
Process.wait(fork { in_child(journal) })
