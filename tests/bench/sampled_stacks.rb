# frozen_string_literal: true

require_relative "../support/capture_script"

# Folded text as the capture that a recording of it would be: a chunk for each second, and an epoch for every
# 30, which states its names and stacks again. A line is a sample, and its count is milliseconds.
class SampledStacks
  TOOL = File.join(BIN, "../tests/script_capture")
  MS = CaptureScript::MS

  def initialize(text)
    @script = CaptureScript.new
    @script.process(100)
    @script.thread(100, "main")
    @frames = Hash.new { |known, name| known[name] = @script.frames([name]).join("\t") }
    @samples = File.foreach(text).map do |line|
      stack, _, count = line.rpartition(" ")
      names = stack.split(";")
      [@frames.values_at(*names.drop(1)).join("\t"), Integer(count) * MS, names.first]
    end
  end

  # Writes all the samples once for each prefix, which goes before the names of their root frames.
  def write(capture, prefixes = [""])
    roots = @samples.map(&:last).uniq
    prefixes.product(roots) { |prefix, root| @frames[prefix + root] }
    IO.popen([TOOL], "w", out: capture) do |io|
      io << @script.to_s
      @time = 0
      prefixes.each { |prefix| @samples.each { |sample| put(io, prefix, *sample) } }
      io << "finish\t#{@time}\n"
    end
    abort "Can't write #{capture}" unless Process.last_status.success?
  end

  private

  def put(io, prefix, frames, weight, root)
    start = @time
    @time += weight
    io.write("event\t1\t1\t#{@time}\t#{start}\t0\t1\t#{@frames[prefix + root]}\t", frames, "\n")
    io << "flush\t#{@time}\n" if @time / (1000 * MS) > start / (1000 * MS)
  end
end
