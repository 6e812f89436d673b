# frozen_string_literal: true

# Many distinct stacks, beside flamegraph.pl and pprof. RT_THOROUGH=1 adds stacks that share nothing, on which
# the peers take minutes. RT_CLOCK=cpu gives CPU time instead of elapsed time, for a machine that is busy.

require_relative "common"
require_relative "sampled_stacks"
require_relative "stack_shapes"

COUNT = 200_000
ROUNDS = 5
CONVERT = "#{BIN}/rt-convert"
FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
PPROF = "#{ROOT}/tests/consumers/bin/pprof"
# Each has the stacks once for each prefix, which goes before their root frames.
COPIES = { "once.rtf" => ["0"], "repeated.rtf" => ["0"] * 10, "varied.rtf" => [*"0".."9"] }.freeze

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
  median_runs([command], ROUNDS) { measure(*command) }.first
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

def draw_text(prefixes)
  measure(*drawing("-")) do |io|
    prefixes.each { |prefix| File.foreach("stacks.folded") { |line| io.write(prefix, line) } }
  end
end

# The block measures the reading of one of COPIES.
def at_ten_times(name, &block)
  small, *larger = median_runs(COPIES.keys, ROUNDS, &block)
  { "samples" => 1.1, "stacks" => 10 }.zip(larger) do |(what, most_memory), usage|
    title = "Ten times the #{what}: #{name}"
    growth = usage.seconds / small.seconds
    row title, usage.time, small.time, "#{growth.round(1)}x", "10x", growth <= 10
    growth = usage.megabytes / small.megabytes
    row "#{title}, memory", usage.memory, small.memory, "#{growth.round(2)}x", "#{most_memory}x",
        growth <= most_memory
  end
end

system("#{ROOT}/tests/consumers/install") or exit 1 unless File.executable?(PPROF)
benchmark "200,000 distinct stacks, 30 to 60 deep" do
  against_peers "Nothing shared", :unshared if ENV["RT_THOROUGH"]
  against_peers "Little shared", :branching
  stacks = against_peers("Most shared", :application)
  COPIES.each { |file, prefixes| stacks.write(file, prefixes) }
  at_ten_times("flame graph") { |file| measure(*drawing(file)) }
  at_ten_times("flame graph from folded text") { |file| draw_text(COPIES[file]) }
  at_ten_times("`top`") { |file| measure(*listing(file)) }
end
