# frozen_string_literal: true

# Measures the recorder beside rbspy.
#   RT_SECONDS   the length of each cost measurement (default 30)
#   RT_PAIRS     how many pairs of windows measure the target's slowdown (default 400)

require "zlib"
require_relative "common"

SECONDS = Integer(ENV.fetch("RT_SECONDS", 30))
PAIRS = Integer(ENV.fetch("RT_PAIRS", 400))
RBSPY = File.join(conda_package("rbspy", "0.45.0"), "bin/rbspy")

Cost = Struct.new(:core_share, :megabytes, :bytes_per_sample)

def rtrace(pid, *options)
  ["#{BIN}/rt-record", "--backend", "bpf", "-q", "-o", "bench.rtf", "--pid", pid.to_s, *options]
end

def rbspy(pid, *options)
  [RBSPY, "record", "--silent", "--rate", "99", "--pid", pid.to_s, "--raw-file", "bench.gz",
   "--file", "bench.svg", *options]
end

def children_cpu
  Process.times.then { |times| times.cutime + times.cstime }
end

# The share of a core that a recorder uses from its start to its exit, and its peak memory.
def usage(command)
  before = children_cpu
  system("/usr/bin/time", "-o", "usage", "-f", "%M", *command, %i[out err] => "log") or abort File.read("log")
  [(children_cpu - before) / SECONDS, Integer(File.read("usage")) / 1000.0]
end

def cost(job, command, file)
  result = nil
  job.run(SECONDS + 1) { result = usage(command) }
  Cost.new(*result, File.size(file).fdiv(yield))
end

def rtrace_cost(job, *options)
  cost(job, rtrace(job.pid, "-d", SECONDS.to_s, *options), "bench.rtf") do
    JSON.parse(`#{BIN}/rt-analyze info bench.rtf --json 2>/dev/null`)["events"]["sample"]
  end
end

def rbspy_cost(job)
  cost(job, rbspy(job.pid, "--duration", SECONDS.to_s), "bench.gz") do
    gzip = File.binread("bench.gz")
    Zlib.gunzip(gzip[gzip.index("\x1F\x8B".b)..]).scan('{"trace":').size
  end
end

def quit(recorder)
  Process.kill("INT", recorder)
  Process.wait(recorder)
end

# The time of one window. The recorder is started for both kinds, so that they differ only in whether it is
# still there. It has begun once its file is.
def window(job, command, file, is_recorded)
  FileUtils.rm_f(file)
  recorder = spawn(*command, %i[out err] => "log")
  sleep 0.002 until File.exist?(file) || Process.wait(recorder, Process::WNOHANG)&.then do
                      abort File.read("log")
                    end
  quit(recorder) unless is_recorded
  job.run("batch")
  job.run("batch").tap { quit(recorder) if is_recorded }
end

# The mean of the middle half, which the machine's stalls don't move.
def midmean(values)
  middle = values.sort[values.size / 4, values.size / 2]
  middle.sum / middle.size
end

# How much of its speed the target loses, in percent, with a 95% bootstrap interval.
def slowdown(job, command, file, pairs)
  ratios = Array.new(pairs) do |index|
    times = [index.even?, index.odd?].to_h do |is_recorded|
      [is_recorded, window(job, command, file, is_recorded)]
    end
    Math.log(times[false] / times[true])
  end
  random = Random.new(1)
  resampled = Array.new(2000) { midmean(Array.new(pairs) { ratios.sample(random: random) }) }.sort
  [midmean(ratios), resampled[1949], resampled[50]].map { |ratio| 100 * (1 - Math.exp(ratio)) }
end

def interval(loss)
  format("%<loss>.2f%% (%<low>.2f to %<high>.2f)", loss: loss[0], low: loss[1], high: loss[2])
end

def percent(share)
  format("%.2f%%", share * 100)
end

def compare_cost(job, name)
  ours = rtrace_cost(job)
  peer = rbspy_cost(job)
  cpu = peer.core_share / ours.core_share
  size = peer.bytes_per_sample / ours.bytes_per_sample
  row "#{name}: recorder's share of a core", percent(ours.core_share), percent(peer.core_share),
      "1/#{cpu.round}", "1/30", cpu >= 30
  row "#{name}: recorder's memory", "#{ours.megabytes.round} MB", "#{peer.megabytes.round} MB",
      (ours.megabytes / peer.megabytes).round(2), "32 MB", ours.megabytes <= 32
  row "#{name}: bytes a sample", ours.bytes_per_sample.round(1), peer.bytes_per_sample.round(1),
      "1/#{size.round(1)}", "1/3", size >= 3
end

def compare_slowdown(job, name)
  peer = slowdown(job, rbspy(job.pid), "bench.gz", 8)
  { "bpf" => 1, "ptrace" => 2 }.each do |backend, target|
    loss = slowdown(job, rtrace(job.pid, "--backend", backend), "bench.rtf", PAIRS)
    row "#{name}: speed that the target loses, #{backend}", interval(loss), interval(peer), "",
        "under #{target}%", loss[0] < target
  end
end

def compare_crowd
  crowd = IO.popen([RbConfig.ruby, File.join(ROOT, "tests/programs/states.rb"), "crowd", "200"])
  crowd.gets
  peer, = usage(rbspy(crowd.pid, "--duration", SECONDS.to_s))
  %w[bpf ptrace].each do |backend|
    ours, = usage(rtrace(crowd.pid, "--backend", backend, "-d", SECONDS.to_s))
    row "200 mostly idle threads: share of a core, #{backend}", percent(ours), percent(peer),
        "1/#{(peer / ours).round(1)}", "under 2%", ours < 0.02
  end
ensure
  Process.kill("KILL", crowd.pid)
  crowd.close
end

benchmark "Sampling at 99 Hz, beside rbspy 0.45" do
  [RbConfig.ruby, File.join(conda_package("ruby", "3.4.8"), "bin/ruby")].each do |ruby|
    name = "Ruby #{`#{ruby} -e "print RUBY_VERSION"`}"
    job = Job.new(ruby)
    compare_cost(job, name)
    compare_slowdown(job, name) if ruby == RbConfig.ruby
    job.close
  end
  compare_crowd
end
