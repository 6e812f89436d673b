# frozen_string_literal: true

# Native sampling beside `perf record --call-graph dwarf`, on Debian's own stripped programs: the size of the
# capture, and how many stacks reach their entry point.

require_relative "common"

RATE = 999
PROGRAMS = {
  "ruby" => ["/usr/bin/ruby", "-rrdoc", "-e",
             "text = File.read(#{"#{ROOT}/docs/record.md".inspect}); " \
             "30.times { RDoc::Markdown.parse(text).accept(RDoc::Markup::ToHtml.new(RDoc::Options.new)) }"],
  "zstd" => %w[zstd -q -19 -f input],
  "perl" => ["perl", "-e",
             'for (1..60) { %h = map { $_ => sqrt } 1..30000; @k = sort keys %h; "@k" =~ /(\d+7) x/ }']
}.freeze

def run(*command)
  system(*command, out: File::NULL, err: File::NULL) or abort "#{command.first(3).join(' ')} failed"
end

# Of the CPU time. What has no stack at all counts as a failure.
def complete_share(capture)
  stacks = IO.popen(["#{BIN}/rt-convert", capture, "--to", "folded", "-o", "-"], &:readlines)
             .map { |line| line.rpartition(" ").then { |stack, _, value| [stack, Integer(value)] } }
  stacks.reject { |stack, _| stack.start_with?("[") || stack.include?("[truncated]") }
        .sum(&:last).fdiv(stacks.sum(&:last))
end

benchmark "Native sampling at #{RATE} Hz, beside `perf record --call-graph dwarf`" do
  File.binwrite("input", Dir.glob("/usr/lib/ruby/**/*.rb").map { |file| File.binread(file) }.join)
  PROGRAMS.each do |name, command|
    run("#{BIN}/rt-record", "-o", "#{name}.rtf", "-r", RATE.to_s, "--native-all", "--", *command)
    run("perf", "record", "-N", "-e", "cpu-clock", "-F", RATE.to_s, "--call-graph", "dwarf", "-o", name,
        "--", *command)
    ours, peer = ["#{name}.rtf", name].map { |file| File.size(file) }
    row("#{name}: size", "#{ours / 1000} kB", "#{peer / 1000} kB", "1/#{peer / ours}", "1/200",
        peer >= 200 * ours)
    share = complete_share("#{name}.rtf")
    row("#{name}: stacks that reach the entry point", "#{(100 * share).round(2)}%", "", "", "99%",
        share >= 0.99)
  end
end
