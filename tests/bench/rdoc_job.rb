# frozen_string_literal: true

# The benchmarks' workload: RDoc turns the standard library's comments into HTML, 50 extra frames deep.
# For each line on stdin it does one job and answers with the seconds that took:
#   "batch"   a fixed sample of the comments, about a tenth of a second's worth
#   "fib"     fib(26), which is nothing but calls
#   "events"  nothing; the answer is how many events hook.c has counted
#   a number  the whole library, round and round, for that many seconds

require "rdoc"

def library_comments
  Dir.glob(File.join(RbConfig::CONFIG["rubylibdir"], "**/*.rb")).sort.flat_map do |file|
    File.read(file, encoding: "UTF-8").scrub.scan(/(?:^[ \t]*#.*\n){3,}/).map do |comment|
      comment.gsub(/^[ \t]*#+ ?/, "")
    end
  end
end

def nested(depth, &block)
  depth.zero? ? block.call : nested(depth - 1, &block)
end

def convert(comment)
  nested(50) { RDoc::Markup::ToHtml.new(OPTIONS).convert(comment) }
rescue StandardError
  nil # a few comments aren't valid markup
end

def fib(number)
  number < 2 ? number : fib(number - 1) + fib(number - 2)
end

def now
  Process.clock_gettime(Process::CLOCK_MONOTONIC)
end

$VERBOSE = nil
$stdout.sync = true
OPTIONS = RDoc::Options.new
comments = library_comments
batch = comments.select { |comment| comment.size < 2000 }.sample(150, random: Random.new(1))
3.times { batch.each { |comment| convert(comment) } }
puts "ready"

$stdin.each_line(chomp: true) do |job|
  next puts(hooked_events) if job == "events"

  start = now
  case job
  when "batch" then batch.each { |comment| convert(comment) }
  when "fib" then fib(26)
  else comments.cycle { |comment| now - start > Float(job) ? break : convert(comment) }
  end
  puts now - start
end
