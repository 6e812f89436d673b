# frozen_string_literal: true

# Measures --trace beside an empty hook and ruby-prof.
#   RT_ROUNDS   how often each program does each job (default 41)

require_relative "common"

ROUNDS = Integer(ENV.fetch("RT_ROUNDS", 41))
HOOK = "-r#{File.dirname(BIN)}/tests/hook.so"
WORKLOADS = { "RDoc" => "batch", "fib" => "fib" }.freeze

def traced(ruby, *options, words: "calls,c-calls")
  Job.new("#{BIN}/rt-record", "-q", "--force", "-o", "bench.rtf", "--trace", words, *options, "--", ruby)
end

def info
  JSON.parse(`#{BIN}/rt-analyze info bench.rtf --json 2>/dev/null`)
end

def events_in(facts)
  facts["events"].values_at("call", "return").sum
end

def count_events(ruby)
  job = Job.new("env", "RT_COUNT=1", ruby, HOOK)
  counts = WORKLOADS.values.to_h do |work|
    before = job.run("events")
    job.run(work)
    [work, job.run("events") - before]
  end
  job.close
  counts
end

# The programs take turns, so that the machine's moods fall on all alike.
def added_per_event(jobs, work, events)
  rounds = Array.new(ROUNDS) do |round|
    jobs.to_a.rotate(round).to_h.transform_values { |job| job.run(work).tap { sleep 0.01 } }
  end
  jobs.keys.to_h do |name|
    [name, median(rounds.map { |times| times[name] - times[:plain] }) * 1e9 / events]
  end
end

def compare_cost(ruby, name)
  events = count_events(ruby)
  jobs = { plain: Job.new(ruby), empty: Job.new(ruby, HOOK), rtrace: traced(ruby) }
  File.write("profiled.rb", "require 'ruby-prof'; RubyProf.start")
  jobs[:peer] = Job.new(ruby, "-r./profiled.rb") if ruby == RbConfig.ruby
  WORKLOADS.each do |workload, work|
    added = added_per_event(jobs, work, events[work])
    { empty: ["an empty hook", 1.6], peer: ["ruby-prof", 1 / 3.0] }.each do |other, (what, target)|
      next unless added[other]

      ratio = added[:rtrace] / added[other]
      row "#{name}, #{workload}: added to each event, beside #{what}", "#{added[:rtrace].round} ns",
          "#{added[other].round} ns", ratio.round(2), target.round(2), ratio <= target
    end
  end
  jobs.each_value(&:close)
end

def measure_size
  ["calls,c-calls", "calls"].each do |words|
    job = traced(RbConfig.ruby, "--on-full", "drop", words: words)
    job.run(5)
    job.close
    facts = info
    size = facts["bytes"].fdiv(events_in(facts))
    lost = facts["lost"].fetch("trace_ring_full", 0)
    row "RDoc, `#{words}`: bytes an event", size.round(2), "", "", 0.7, size <= 0.7
    row "RDoc, `#{words}`: lost of #{events_in(facts) / 1_000_000} million, with `--on-full drop`",
        lost, "", "", 0, lost.zero?
  end
end

# Seconds and megabytes, of the best of three runs.
def usage_of(*command)
  Array.new(3) do
    system("/usr/bin/time", "-o", "usage", "-f", "%e %M", *command, %i[out err] => "log") or
      abort File.read("log")
    File.read("usage").split.then { |seconds, kilobytes| [Float(seconds), Integer(kilobytes) / 1000.0] }
  end.min
end

# Traces RDoc until it has made about that many events, and reads the capture.
def usage_at(events, batches)
  job = traced(RbConfig.ruby)
  batches.times { job.run("batch") }
  recorder = Integer(File.read("/proc/#{job.pid}/status")[/VmHWM:\s*(\d+)/, 1]) / 1000.0
  job.close
  abort "#{batches} batches made too few events" if events_in(info) < events
  seconds, top = usage_of("#{BIN}/rt-analyze", "top", "bench.rtf")
  converters = %w[pprof chrome].to_h do |format|
    _, megabytes = usage_of("#{BIN}/rt-convert", "bench.rtf", "--to", format, "-o", File::NULL)
    ["`rt-convert --to #{format}`", megabytes]
  end
  [events_in(info) / seconds / 1e6, { "`rt-record`" => recorder, "`rt-analyze top`" => top, **converters }]
end

def measure_growth
  in_batch = count_events(RbConfig.ruby)["batch"]
  (_, small), (speed, large) = [1e7, 1e8].map { |events| usage_at(events, (events / in_batch).ceil) }
  row "RDoc: million events a second that `rt-analyze top` reads", speed.round, "", "", 50, speed >= 50
  small.each do |program, megabytes|
    row "#{program}: memory at 100 million events, beside 10 million", "#{large[program].round} MB",
        "#{megabytes.round} MB", (large[program] / megabytes).round(2), "1.1",
        large[program] <= 1.1 * megabytes
  end
end

benchmark "`--trace calls,c-calls` in Ruby" do
  [RbConfig.ruby, File.join(conda_package("ruby", "3.4.8"), "bin/ruby")].each do |ruby|
    compare_cost(ruby, "Ruby #{`#{ruby} -e "print RUBY_VERSION"`}")
  end
  measure_size
  measure_growth
end
