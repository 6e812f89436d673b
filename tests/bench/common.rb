# frozen_string_literal: true

# What the benchmarks share. Each prints a part of one table; docs/performance.md has it, with the methods.

require "fileutils"
require "json"
require "tmpdir"

ROOT = File.expand_path("../..", __dir__)
BIN = File.join(ENV.fetch("RT_BUILD", File.join(ROOT, "build")), "bin")
abort "The benchmarks need root, for BPF" unless Process.uid.zero?
$stdout.sync = true

def conda_package(name, version)
  IO.popen(["#{ROOT}/scripts/conda-package", name, version], &:read).chomp.tap do |prefix|
    exit 1 if prefix.empty?
  end
end

# A running rdoc_job.rb.
class Job
  def initialize(*ruby)
    @io = IO.popen([*ruby, File.join(__dir__, "rdoc_job.rb")], "r+")
    @io.gets or abort "#{ruby.join(' ')} can't run the workload"
  end

  def pid
    @io.pid
  end

  # Runs the job, and the block beside it. Returns the seconds that the job took.
  def run(job)
    @io.puts(job)
    yield if block_given?
    Float(@io.gets)
  end

  def close
    @io.close
  end
end

def cells(*texts)
  puts "| #{texts.fill(nil, texts.size...6).join(' | ')} |".squeeze(" ")
end

def section(title)
  cells "**#{title}**"
end

def row(what, ours, peer, ratio, target, met)
  cells what, ours, peer, ratio, target, met ? "met" : "**missed**"
end

# A row that has no target.
def figure(what, ours)
  cells what, ours
end

# Prints a part of the table, working in a folder that is removed afterwards.
def benchmark(title, &block)
  section title
  Dir.mktmpdir("rtrace-bench") { |folder| Dir.chdir(folder, &block) }
end

def median(values)
  values.sort[values.size / 2]
end

# The block measures a case, and gives something with `seconds`. The cases take turns, so that a slow spell of
# the machine meets them all. Returns the median run of each.
def median_runs(cases, rounds, &block)
  Array.new(rounds) { cases.map(&block) }.transpose.map { |runs| runs.sort_by(&:seconds)[rounds / 2] }
end

def seconds_of
  start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
  yield
  Process.clock_gettime(Process::CLOCK_MONOTONIC) - start
end
