# frozen_string_literal: true

require "compiling"
require "tracing"

# The base of the tests that trace the C programs of tests/programs/native_trace.
class NativeTracingTest < TracingTest
  include Compiling

  HOOKS = "-finstrument-functions"

  def source_folder
    "native_trace"
  end

  def trace_native(words, command, *options)
    record!("--trace", words, "-r", 0, *options, "--", *command)
  end

  def notices
    info.fetch("notices", [])
  end
end
