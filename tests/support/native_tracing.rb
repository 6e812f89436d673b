# frozen_string_literal: true

require "tracing"

# The base of the tests that trace the C programs of tests/programs/native_trace.
class NativeTracingTest < TracingTest
  HOOKS = "-finstrument-functions"
  PROGRAMS = Dir.mktmpdir("rtrace-programs").tap { |folder| File.chmod(0o755, folder) }
  Minitest.after_run { FileUtils.rm_rf(PROGRAMS) }

  # Builds a program or library, once for all the tests, and returns its path.
  def build(source, *options, compiler: "cc", name: File.basename(source, ".*"))
    folder = File.join(PROGRAMS, [compiler, options].hash.abs.to_s)
    output = File.join(folder, name)
    return output if File.exist?(output)

    need system(compiler, "--version", out: File::NULL), compiler
    FileUtils.mkdir_p(folder)
    result = execute(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", output,
                     File.expand_path(source, File.join(ROOT, "tests/programs/native_trace")), *options)
    assert_equal 0, result.status, result.err
    output
  end

  def trace_native(words, command, *options)
    record!("--trace", words, "-r", 0, *options, "--", *command)
  end

  def notices
    info.fetch("notices", [])
  end
end
