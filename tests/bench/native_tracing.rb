# frozen_string_literal: true

# Measures the tracing of a C program beside uftrace, the idle collector, and --trace malloc.
#   RT_ROUNDS   how often each program runs (default 7)

require_relative "common"

ROUNDS = Integer(ENV.fetch("RT_ROUNDS", 7))
NUMBER = 34
RUNNERS = {
  plain: [],
  rtrace: ["#{BIN}/rt-record", "-q", "-o", "bench.rtf", "--trace", "calls", "--"],
  uftrace: ["uftrace", "record", "--no-libcall", "--no-event", "-d", "uftrace.data"]
}.freeze

def run(*command, environment: {})
  output = IO.popen(environment, command, err: "log", &:read)
  Process.last_status.success? ? output : abort("#{command.join(' ')}: #{File.read('log')}")
end

# The programs take turns, so that the machine's moods fall on all alike. Each one's best round counts.
def best_of(programs, &measure)
  rounds = Array.new(ROUNDS) { |round| programs.to_a.rotate(round).to_h.transform_values(&measure) }
  programs.keys.to_h { |name| [name, rounds.map { |times| times[name] }.min] }
end

def compare(what, ours, theirs, unit, target)
  ratio = ours / theirs
  row what, "#{ours.round(2)} #{unit}", "#{theirs.round(2)} #{unit}", ratio.round(3), target.round(3),
      ratio <= target
end

def count_events
  facts = JSON.parse(run("#{BIN}/rt-analyze", "info", "bench.rtf", "--json"))
  abort "rtrace lost events: #{facts['lost']}" if facts["lost"].key?("trace_ring_full")
  facts["events"].values_at("call", "return").sum
end

def compare_recording
  run("cc", "-O2", "-g", "-finstrument-functions", "#{ROOT}/tests/programs/native_trace/fib.c", "-o", "fib")
  times = best_of(RUNNERS) do |runner|
    FileUtils.rm_rf("uftrace.data.old")
    Float(run(*runner, "./fib", NUMBER.to_s).split.last)
  end
  events = count_events
  added = times.values_at(:rtrace, :uftrace).map { |time| (time - times[:plain]) / events }
  compare "fib(#{NUMBER}): added to each event", *added, "ns", 1 / 3.0
  compare "fib(#{NUMBER}): bytes an event", File.size("bench.rtf").fdiv(events),
          Dir.glob("uftrace.data/*.dat").sum { |file| File.size(file) }.fdiv(events), "B", 1 / 20.0
end

def compare_reading
  readers = { rtrace: ["#{BIN}/rt-analyze", "top", "bench.rtf"], uftrace: %w[uftrace report -d uftrace.data] }
  times = best_of(readers) { |command| seconds_of { run(*command) } }
  compare "`rt-analyze top` beside `uftrace report`", times[:rtrace], times[:uftrace], "s", 1 / 6.0
end

def measure_idle_collector
  search = { "PKG_CONFIG_PATH" => "#{File.dirname(BIN)}/lib/pkgconfig" }
  flags = run("pkg-config", "--cflags", "--libs", "rtrace-collector", environment: search).split
  run("cc", "-O2", "#{__dir__}/idle_collector.c", "-o", "idle", *flags)
  run("./idle").lines.map(&:split).each do |name, time|
    row "An idle collector's #{name}", "#{Float(time).round(2)} ns", "", "", "2 ns", Float(time) < 2
  end
end

def measure_malloc
  run("cc", "-O2", "-D_GNU_SOURCE", "#{__dir__}/malloc_cost.c", "-o", "cost")
  recorder = ["#{BIN}/rt-record", "-q", "-r", "0", "-o", "bench.rtf", "--trace", "malloc"]
  { "`--malloc-every 512K`" => %w[--malloc-every 512K -- ./cost], "every block" => %w[-- ./cost 20000] }
    .each do |what, arguments|
    hooked, plain = run(*recorder, *arguments).split.map { |time| Float(time) }
    cells "`--trace malloc`, #{what}: a `malloc` and its `free`, beside glibc's alone", "#{hooked} ns",
          "#{plain} ns", (hooked / plain).round(1)
  end
end

benchmark "Tracing C, beside uftrace" do
  compare_recording
  compare_reading
  measure_idle_collector
  measure_malloc
end
