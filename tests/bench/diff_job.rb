# frozen_string_literal: true

# The workload of diff.rb: RDoc turns a fixed sample of the standard library's comments into HTML, and each
# page is stamped by a function that takes about a tenth of the time.
#
#   ruby diff_job.rb PAGES STEPS     STEPS of work in the stamp of each of PAGES pages

require "rdoc"

# Holds the planted function.
class Publisher
  def initialize(steps)
    @steps = steps
    @options = RDoc::Options.new
  end

  def publish(comment)
    stamp(RDoc::Markup::ToHtml.new(@options).convert(comment).size)
  rescue StandardError
    nil # a few comments aren't valid markup
  end

  # It calls nothing, so that all of its time is its own.
  def stamp(value)
    step = 0
    value = ((value * 31) + step) % 65_521 while (step += 1) <= @steps
    value
  end
end

def sample_of_comments
  files = Dir.glob(File.join(RbConfig::CONFIG["rubylibdir"], "{,net/,uri/}*.rb")).sort
  comments = files.flat_map { |file| File.read(file, encoding: "UTF-8").scrub.scan(/(?:^[ \t]*#.*\n){3,}/) }
  short = comments.select { |comment| comment.size < 2000 }
  short.sample(150, random: Random.new(1)).map { |comment| comment.gsub(/^[ \t]*#+ ?/, "") }
end

$VERBOSE = nil
publisher = Publisher.new(Integer(ARGV[1]))
sample_of_comments.cycle.first(Integer(ARGV[0])).each { |comment| publisher.publish(comment) }
