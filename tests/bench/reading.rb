# frozen_string_literal: true

# Reading large captures. prolong.c makes long runs of short recordings of RDoc, through the real writer.
# RT_BENCH_MEGABYTES makes the largest smaller than 1 GB, and the others in proportion.

require "etc"
require_relative "common"

LARGEST = Integer(ENV.fetch("RT_BENCH_MEGABYTES", 1000))
MIDDLING, SMALL = [20, 50].map { |part| [LARGEST / part, 1].max }
PROLONG = File.expand_path("../tests/prolong", BIN)
KINDS = { "samples" => %w[--rate 1000], "calls" => ["--trace", "calls,c-calls"] }.freeze
TOP = %w[rt-analyze top].freeze
PROFILES = [TOP, *%w[pprof flamegraph].map { |format| %W[rt-convert --to #{format} -o -] }].freeze
ROUNDS = 7
Usage = Struct.new(:seconds, :megabytes, :output)

def usage_of(program, *arguments)
  seconds = seconds_of do
    system("/usr/bin/time", "-o", "usage", "-f", "%M", "#{BIN}/#{program}", *arguments,
           out: "out", err: "log") or abort File.read("log")
  end
  Usage.new(seconds, Integer(File.read("usage")) / 1000.0, File.binread("out") + File.binread("log"))
end

def usages_of(*commands)
  median_runs(commands, ROUNDS) { |command| usage_of(*command) }
end

def name_of(command)
  "`#{command.take_while { |word| word != '-o' }.join(' ')}`"
end

def record(kind)
  job = Job.new("#{BIN}/rt-record", "--quiet", "-o", "#{kind}.rtf", *KINDS[kind], "--", RbConfig.ruby)
  job.run(3)
  job.close
end

# Both kinds at once. Returns their names.
def prolong(megabytes)
  files = KINDS.keys.to_h { |kind| [kind, "#{kind}-#{megabytes}.rtf"] }
  files.map { |kind, file| spawn(PROLONG, kind, "#{kind}.rtf", megabytes.to_s, out: file) }
       .each { |pid| Process.wait2(pid).last.success? or abort "prolong failed" }
  files
end

def compare_jobs(kind, file)
  PROFILES.each do |command|
    one, two = usages_of(*%w[1 2].map { |jobs| [*command, file, "--jobs", jobs] })
    abort "#{name_of(command)} depends on --jobs" unless one.output == two.output
    ratio = one.seconds / two.seconds
    row "#{name_of(command)}, #{MIDDLING} MB of #{kind}: two threads beside one", "#{two.seconds.round(2)} s",
        "#{one.seconds.round(2)} s", ratio.round(2), 1.6, ratio >= 1.6
  end
end

def compare_sizes(kind, files)
  small, large = usages_of(*files.map { |file| [*TOP, file] })
  time, memory = %i[seconds megabytes].map { |member| large[member] / small[member] }
  row "#{name_of(TOP)}, #{10 * SMALL} MB of #{kind} beside #{SMALL} MB", "#{large.seconds.round(2)} s",
      "#{small.seconds.round(2)} s", time.round(1), 10, time <= 10
  row "The same: memory", "#{large.megabytes.round} MB", "#{small.megabytes.round} MB", memory.round(2), 1.1,
      memory <= 1.1
end

def measure_seeking(kind, file)
  middle = JSON.parse(usage_of("rt-analyze", "info", "--json", file).output)["duration_ns"] / 2_000_000_000
  second = ["--since", middle.to_s, "--until", (middle + 1).to_s]
  [%w[rt-analyze info], TOP, %w[rt-convert --to rtf -o -]].each do |command|
    cut = command.last == "info" ? [] : second
    seconds = usages_of([*command, file, *cut]).first.seconds
    row "#{name_of(command)}, #{'one second of ' if cut.any?}#{LARGEST} MB of #{kind}",
        "#{(seconds * 1000).round} ms", "", "", "100 ms", seconds < 0.1
  end
end

abort "This benchmark needs two processors" if Etc.nprocessors < 2

benchmark "Reading large captures" do
  KINDS.each_key { |kind| record(kind) }
  prolong(MIDDLING).each { |kind, file| compare_jobs(kind, file) }
  prolong(SMALL).merge(prolong(10 * SMALL)) { |kind, *files| compare_sizes(kind, files) }
  prolong(LARGEST).each { |kind, file| measure_seeking(kind, file) }
end
