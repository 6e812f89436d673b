# frozen_string_literal: true

# Many distinct stacks, beside flamegraph.pl and pprof. RT_THOROUGH=1 adds stacks that share nothing, on which
# the peers take minutes. RT_CLOCK=cpu gives CPU time instead of elapsed time, for a machine that is busy.

require_relative "common"
require_relative "sampled_stacks"
require_relative "stack_shapes"

COUNT = 200_000
CONVERT = "#{BIN}/rt-convert"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
PPROF = "#{ROOT}/tests/consumers/bin/pprof"

Usage = Struct.new(:seconds, :megabytes) do
  def time
    format("%.2f s", seconds)
  end

  def memory
    "#{megabytes.round} MB"
  end
end

# The block writes the command's input.
def measure(*command)
  IO.popen(["/usr/bin/time", "-o", "usage", "-f", "%e %U %S %M", *command], "w", out: "output",
                                                                                 err: "log") do |io|
    yield io if block_given?
  end
  abort File.read("log") unless Process.last_status.success?
  elapsed, user, system, kilobytes = File.read("usage").split.map { |word| Float(word) }
  Usage.new(ENV["RT_CLOCK"] == "cpu" ? user + system : elapsed, kilobytes / 1000)
end

def typical(*command)
  Array.new(3) { measure(*command) }.sort_by(&:seconds)[1]
end

def drawing(file)
  [CONVERT, file, "--to", "flamegraph", "-o", "-"]
end

def listing(file)
  ["#{BIN}/rt-analyze", "top", file]
end

def faster(what, ours, peer, target)
  ratio = peer.seconds / ours.seconds
  row what, ours.time, peer.time, "#{ratio.round(1)}x", "#{target}x", ratio >= target
end

def against_flamegraph(name)
  peer = measure("perl", FLAMEGRAPH, "stacks.folded")
  ours = typical(*drawing("stacks.rtf"))
  faster "#{name}: flame graph from the capture, beside `flamegraph.pl`", ours, peer, 50
  share = ours.megabytes / peer.megabytes
  row "#{name}: its memory", ours.memory, peer.memory, share.round(2), 0.2, share <= 0.2
  faster "#{name}: flame graph from the same folded text", typical(*drawing("stacks.folded")), peer, 15
end

# Gives the stacks.
def against_peers(name, shape)
  File.open("stacks.folded", "w") { |file| StackShapes.new.send(shape, COUNT) { |line| file << line } }
  stacks = SampledStacks.new("stacks.folded")
  stacks.write("stacks.rtf")
  against_flamegraph(name)
  times = %w[folded pb.gz speedscope.json].map { |it| measure(CONVERT, "stacks.rtf", "-o", "out.#{it}").time }
  faster "#{name}: `top`, beside `pprof -top`", typical(*listing("stacks.rtf")),
         measure(PPROF, "-top", "out.pb.gz"), 15
  figure "#{name}: to folded, pprof and speedscope", times.join(", ")
  stacks
end

# The usage of reading the stacks once with each prefix before their root frames.
def usage_of_copies(stacks, prefixes)
  stacks.write("copies.rtf", prefixes)
  piped = measure(*drawing("-")) do |io|
    prefixes.each { |prefix| File.foreach("stacks.folded") { |line| io.write(prefix, line) } }
  end
  { "flame graph" => measure(*drawing("copies.rtf")), "flame graph from folded text" => piped,
    "`top`" => measure(*listing("copies.rtf")) }
end

def at_ten_times(what, small, large, most_memory)
  large.each do |name, usage|
    growth = usage.seconds / small[name].seconds
    row "#{what}: #{name}", usage.time, small[name].time, "#{growth.round(1)}x", "10x", growth <= 10
    growth = usage.megabytes / small[name].megabytes
    row "#{what}: #{name}, memory", usage.memory, small[name].memory, "#{growth.round(1)}x",
        "#{most_memory}x", growth <= most_memory
  end
end

system("#{ROOT}/tests/consumers/install") or exit 1 unless File.executable?(PPROF)
benchmark "200,000 distinct stacks, 30 to 60 deep" do
  against_peers "Nothing shared", :unshared if ENV["RT_THOROUGH"]
  against_peers "Little shared", :branching
  stacks = against_peers("Most shared", :application)
  small = usage_of_copies(stacks, ["0"])
  at_ten_times "Ten times the samples", small, usage_of_copies(stacks, ["0"] * 10), 1.1
  at_ten_times "Ten times the stacks", small, usage_of_copies(stacks, [*"0".."9"]), 10
end
