# frozen_string_literal: true

# What the benchmarks share.

require "fileutils"
require "json"
require "tmpdir"

ROOT = File.expand_path("../..", __dir__)
BIN = File.join(ENV.fetch("RT_BUILD", File.join(ROOT, "build")), "bin")
abort "The benchmarks need root, for BPF" unless Process.uid.zero?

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

def row(what, ours, peer, ratio, target, met)
  puts "| #{[what, ours, peer, ratio, target, met ? 'met' : 'MISSED'].join(' | ')} |"
end
