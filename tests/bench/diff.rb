# frozen_string_literal: true

# How often `rt-analyze diff` is right. It records a pool of real runs of each variant of diff_job.rb, then
# compares random draws from it. RT_POOL names a folder in which the pool is kept, and reused next time.

require_relative "common"

ROUNDS = 40
TRIALS = Integer(ENV.fetch("RT_TRIALS", 300))
PLANTED = "Publisher#stamp"
# The job's arguments. A twelfth of its time is start-up, so 22% more pages take 20% more time.
VARIANTS = {
  base: [4000, 1850], doubled: [4000, 3700], slower: [4000, 2405], uniform: [4870, 1850]
}.freeze

def capture(pool, variant, round)
  File.join(pool, "#{variant}-#{round}.rtf")
end

# Each run has a checkout folder of its own, in which the script starts on another line.
def record(path, arguments, shift)
  Dir.mktmpdir("checkout") do |checkout|
    script = File.join(checkout, "diff_job.rb")
    File.write(script, ("\n" * shift) + File.read(File.join(__dir__, "diff_job.rb")))
    system("#{BIN}/rt-record", "-q", "-r", "999", "-o", "#{path}.part", "--force", "--",
           "ruby", script, *arguments.map(&:to_s)) or abort "Can't record #{path}"
    File.rename("#{path}.part", path)
  end
end

def fill(pool)
  FileUtils.mkdir_p(pool)
  ROUNDS.times do |round|
    VARIANTS.to_a.rotate(round).each_with_index do |(variant, arguments), turn|
      path = capture(pool, variant, round)
      record(path, arguments, round + turn) unless File.exist?(path)
    end
  end
end

# Draws runs from a pool, and has the real rt-analyze compare them.
class Trials
  def initialize(pool, scratch)
    @pool = pool
    @scratch = scratch
    @random = Random.new(1)
  end

  # The part of the comparisons of `runs` a side for which the block, given the JSON, is true. No run is on
  # both sides. If `interleaved` the sides come from the same rounds, and otherwise from different ones.
  def rate(variant, runs, interleaved: false, &test)
    draws = Array.new(TRIALS) do
      rounds = (0...ROUNDS).to_a.sample(2 * runs, random: @random)
      [rounds.first(runs), interleaved ? rounds.first(runs) : rounds.last(runs)]
    end
    rate_of(variant, draws, &test)
  end

  # The same for unchanged code over every stretch of consecutive rounds, with either side going first.
  def rate_in_order(runs, turns:, &test)
    draws = (0...ROUNDS).each_cons(2 * runs).map do |rounds|
      turns ? rounds.partition(&:even?) : rounds.each_slice(runs).to_a
    end
    rate_of(:base, draws + draws.map(&:reverse), &test)
  end

  # The variant's seconds of CPU time a run, and the planted function's share.
  def describe(variant)
    all = join("all.rtf", variant, 0...ROUNDS)
    top = JSON.parse(IO.popen(["#{BIN}/rt-analyze", "top", all, "--json", "-n0"], err: File::NULL, &:read))
    planted = top["functions"].select { |function| function["name"] == PLANTED }.sum { |found| found["self"] }
    "#{(top['total'] / 1e9 / ROUNDS).round(2)} s; #{percent(planted.fdiv(top['total']))}"
  end

  private

  def rate_of(variant, draws)
    hits = draws.count do |base, new|
      sides = [join("base.rtf", :base, base), join("new.rtf", variant, new)]
      yield JSON.parse(IO.popen(["#{BIN}/rt-analyze", "diff", *sides, "--json"], err: File::NULL, &:read))
    end
    hits.fdiv(draws.size)
  end

  def join(name, variant, rounds)
    File.join(@scratch, name).tap do |path|
      File.binwrite(path, rounds.map { |round| File.binread(capture(@pool, variant, round)) }.join)
    end
  end
end

def percent(rate)
  "#{(100 * rate).round(1)}%"
end

def report(what, rate, target)
  row what, percent(rate), nil, nil, "#{target}%", 100 * rate >= target
end

def measure(trials)
  passes = ->(diff) { diff["verdict"] == "pass" }
  names_it = ->(diff) { diff["verdict"] == "regression" && diff.dig("regressions", 0, "name") == PLANTED }
  fails = ->(diff) { diff["verdict"] == "regression" }
  report("Unchanged, 1 run a side: pass", trials.rate(:base, 1, &passes), 99)
  report("Unchanged, 5 runs a side: pass", trials.rate(:base, 5, &passes), 99)
  report("One function twice as slow, 1 run a side: named first", trials.rate(:doubled, 1, &names_it), 95)
  report("One function 30% slower, 5 runs a side: named first", trials.rate(:slower, 5, &names_it), 90)
  report("Everything 20% slower, 10 interleaved runs a side: caught",
         trials.rate(:uniform, 10, interleaved: true, &fails), 90)
end

def measure_false_alarms(trials)
  passes = ->(diff) { diff["verdict"] == "pass" }
  [2, 3, 5, 10].each do |runs|
    rates = [trials.rate(:base, runs, &passes),
             *[true, false].map { |turns| trials.rate_in_order(runs, turns: turns, &passes) }]
    figure "Unchanged, #{runs} runs a side: pass at random; taking turns; one side after the other",
           rates.map { |rate| percent(rate) }.join("; ")
  end
end

kept = ENV["RT_POOL"]&.then { |folder| File.expand_path(folder) }
benchmark "`rt-analyze diff`, of #{TRIALS} comparisons" do |scratch|
  pool = kept || File.join(scratch, "pool")
  fill(pool)
  trials = Trials.new(pool, scratch)
  measure(trials)
  measure_false_alarms(trials)
  VARIANTS.each_key do |variant|
    figure "The pool's `#{variant}` runs: CPU time; the planted function's share", trials.describe(variant)
  end
end
