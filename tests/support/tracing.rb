# frozen_string_literal: true

require "recording"

# The base of the tests of --trace.
class TracingTest < RecordingTest
  LIBRARY = File.join(BUILD, "lib/rtrace")

  # Traces one part of tests/programs/traced.rb, and returns what it reported.
  def trace(words, part, *options)
    record_program("traced", part, options: ["--trace", words, *options])
  end

  def trace_source(words, source, *options)
    record!("--trace", words, *options, "--", RUBY, "--disable-gems", "-W0", "-e", source)
  end

  # The command line for a few lines that use the Ruby API.
  def ruby_with(source, *options)
    [RUBY, "--disable-gems", "-W0", *options, "-rrtrace", "-e", source]
  end

  # How often each stack was entered, or whatever else the profile counts, as { "a;b" => count }.
  def counts(*selection, profile: "call-count")
    folded("app.rtf", "--profile", profile, *selection).transform_keys { |stack| stack.join(";") }
  end

  # The same for each function.
  def totals(*selection, profile: "call-count")
    analyze("top", "app.rtf", "-n", 0, "--profile", profile, *selection)["functions"]
      .each_with_object(Hash.new(0)) { |function, sums| sums[function["name"]] += function["self"] }
  end

  def events(*kinds)
    CaptureReader.read(path("app.rtf")).events(*kinds)
  end

  def assert_nothing_lost
    facts = info
    assert facts["complete"]
    assert_empty(facts["lost"].select { |reason, _| reason.start_with?("trace") })
  end

  def assert_told(pattern)
    assert_match pattern, info["notices"].join("\n")
  end

  # The calls whose stack, as "a;b", matches.
  def count_of(pattern)
    counts.sum { |stack, count| stack.match?(pattern) ? count : 0 }
  end

  # Starts a traced command that prints a line and then reads one. Returns the recorder's pid, that
  # first line, the rest of the output, and the command's input.
  def start_traced(source, *options)
    input, go = IO.pipe
    command = recorder("-o", "app.rtf", "--trace", "calls", *options, "--", RUBY, "--disable-gems", "-e")
    [*start(*command, source, in: input, err: path("recorder.log")), go]
  end

  def agent_in?(pid)
    File.read("/proc/#{pid}/maps").include?("rtrace-channel")
  end
end
