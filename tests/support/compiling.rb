# frozen_string_literal: true

require "helper"

# For a ToolTest that needs C or C++ programs. Its `source_folder` names the one under tests/programs.
module Compiling
  BUILT = Dir.mktmpdir("rtrace-programs").tap { |folder| File.chmod(0o755, folder) }
  Minitest.after_run { FileUtils.rm_rf(BUILT) }

  # Builds a program or library, once for all the tests, and returns its path. `options` override the usual.
  def build(source, *options, compiler: "cc", name: File.basename(source, ".*"))
    source = File.expand_path(source, File.join(ToolTest::ROOT, "tests/programs", source_folder))
    folder = File.join(BUILT, [File.dirname(source), compiler, options].hash.abs.to_s)
    output = File.join(folder, name)
    return output if File.exist?(output)

    need system(compiler, "--version", out: File::NULL), compiler
    FileUtils.mkdir_p(folder)
    result = execute(compiler, "-O2", "-g", "-D_GNU_SOURCE", "-pthread", "-o", output, source, *options)
    assert_equal 0, result.status, result.err
    output
  end
end
