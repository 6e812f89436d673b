# frozen_string_literal: true

require "helper"
require "shellwords"

# The base of the tests of installed and packaged copies.
class InstallingTest < ToolTest
  PROGRAMS = %w[rt-analyze rt-convert rt-layout rt-record rt-view].freeze
  VERSION = File.read(File.join(ROOT, "base/console.h"))[/RT_VERSION "(.*)"/, 1]
  MAIN_JOB = File.join(ROOT, "tests/packages/main-job")
  # What a make above this test, or its user, may have set.
  UNSET = %w[MAKEFLAGS MAKELEVEL MFLAGS BUILD SANITIZE CFLAGS RUBYLIB RUBYOPT PREFIX DESTDIR]
          .to_h { |name| [name, nil] }.freeze

  # Returns the output of a command that must succeed.
  def run!(*command, **options)
    result = execute(*command, **options)
    assert_equal 0, result.status, "#{command.join(' ')}:\n#{result.out}#{result.err}"
    result.out
  end

  def make(*arguments, folder: ROOT)
    run!(UNSET, "make", "-s", "-C", folder, *arguments)
  end

  # A target that installs, with the build that is under test as it stands.
  def install(target = "install", **folders)
    make(*%w[all offline library].map { |goal| "--assume-old=#{goal}" }, "BUILD=#{BUILD}", target,
         *folders.map { |pair| pair.join("=") })
  end

  # Every file and link below a folder.
  def files_in(folder)
    run!("find", folder, "!", "-type", "d", "-printf", "%P\\n").lines(chomp: true).sort
  end

  # Records a Ruby program with the programs in a folder, analyzes it and converts it.
  def assert_main_job(folder)
    assert_equal "the main job works\n", run!(UNSET, MAIN_JOB, folder)
  end

  def options_of(program)
    tool!(program, "--help").out.scan(/^  (?:-\w, | {4})(--[a-z0-9-]+)/).flatten
  end
end
