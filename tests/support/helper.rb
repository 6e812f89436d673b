# frozen_string_literal: true

ENV["MT_NO_PLUGINS"] = "1" # Rails brings one

require "fileutils"
require "json"
require "minitest/autorun"
require "open3"
require "tmpdir"

# Under nohup every program that a test starts would ignore it too.
trap("HUP", "SYSTEM_DEFAULT")

# The base of every end-to-end test: a scratch directory, and ways to run the built programs in it.
class ToolTest < Minitest::Test
  ROOT = File.expand_path("../..", __dir__)
  BUILD = ENV.fetch("RT_BUILD", File.join(ROOT, "build"))
  SANITIZED = !ENV.fetch("RT_SANITIZE", "").empty?

  Result = Struct.new(:out, :err, :status)

  Encoding.default_external = Encoding::UTF_8 unless Encoding.default_external == Encoding::UTF_8

  def setup
    @dir = Dir.mktmpdir("rtrace-test")
  end

  def teardown
    FileUtils.rm_rf(@dir)
  end

  # A path in the scratch directory.
  def path(name)
    File.join(@dir, name)
  end

  # One of the programs (rt-record), or a helper from tests/tools.
  def program(name)
    File.join(BUILD, name.start_with?("rt-") ? "bin" : "tests", name)
  end

  # Runs a command in the scratch directory. A signal gives the status that a shell would report.
  def execute(*command, **options)
    out, err, status = Open3.capture3(*command, chdir: @dir, **options)
    refute_match(/Sanitizer|runtime error:/, err.scrub)
    Result.new(out, err, status.exitstatus || (128 + status.termsig))
  end

  def tool(name, *arguments, **options)
    execute(program(name), *arguments.map(&:to_s), **options)
  end

  # The same, for a run that must succeed.
  def tool!(name, *arguments, **options)
    result = tool(name, *arguments, **options)
    assert_equal 0, result.status, "#{name} #{arguments.join(' ')}: #{result.err.scrub}"
    result
  end

  def analyze(*arguments)
    JSON.parse(tool!("rt-analyze", *arguments, "--json").out)
  end

  # A capture's stacks, as { [root, ..., leaf] => value }.
  def folded(*arguments)
    tool!("rt-convert", *arguments, "--to", "folded", "-o", "-").out.lines.to_h do |line|
      stack, _, value = line.chomp.rpartition(" ")
      [stack.split(";"), Integer(value)]
    end
  end

  # Skips, loudly, a test that this machine can't run.
  def need(available, what)
    return if available

    warn "\nSKIPPED #{self.class}##{name}: needs #{what}"
    skip "needs #{what}"
  end
end
