# frozen_string_literal: true

# Writes from stacks that differ as little as they can. The size of a write says which made it.

SINK = File.open(File::NULL, "w")

def write(size)
  SINK.syswrite("x" * size)
end

# The same instructions, as methods of two classes.
module Emitter
  def emit(size)
    write(size)
  end
end
Left = Class.new { define_method(:emit, Emitter.instance_method(:emit)) }
Right = Class.new { define_method(:emit, Emitter.instance_method(:emit)) }

def descend(depth, size)
  depth.zero? ? write(size) : descend(depth - 1, size)
end

def deep_left
  descend(300, 3)
end

def deep_right
  descend(300, 4)
end

$stdin.gets
# Methods that take over each other's addresses.
(5...305).each do |size|
  Object.class_eval("def made_#{size}; write(#{size}); end", __FILE__, __LINE__) # def made_5; write(5); end
  send("made_#{size}")
  Object.send(:remove_method, "made_#{size}")
  GC.start if (size % 3).zero?
end
GC.disable
50.times do
  [[Left, 1], [Right, 2]].each { |owner, size| owner.new.emit(size) }
  %i[deep_left deep_right].each { |name| send(name) }
end
Process.getpriority(Process::PRIO_PROCESS, 0)
$stdin.read
