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
    assert_match pattern, info["notices"].map { |notice| notice.is_a?(Hash) ? notice["text"] : notice }.join("\n")
  end

  def agent_in?(pid)
    File.read("/proc/#{pid}/maps").include?("rtrace-channel")
  end
end
