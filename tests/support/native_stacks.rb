# frozen_string_literal: true

require "compiling"

# The base of the tests that drive tests/tools/native_stacks.c.
class NativeStacksTest < ToolTest
  include Compiling

  def source_folder
    "native"
  end

  def scenes(*flags, **options)
    build("unwind_scenes.c", "-g0", *flags, **options)
  end

  # A copy of its own, in the scratch directory.
  def library(name, *flags)
    FileUtils.cp(build("unwind_library.c", "-g0", "-shared", "-fPIC", *flags), path(name))
    path(name)
  end

  def run!(*command, **options)
    result = execute(*command, **options)
    assert_equal 0, result.status, result.err
    result.out
  end

  # Each has the keys that the tool prints, and "names". Its lists start at the innermost frame.
  def stacks(*arguments, environment: {}, through: [])
    lines = run!(environment, *through, program("native_stacks"), *arguments.map(&:to_s)).lines
    walks, named = lines.map { |line| JSON.parse(line) }.partition { |line| line.key?("addresses") }
    refute_empty walks
    assert_equal walks.size, named.size
    walks.zip(named).map do |walk, names|
      walk.merge(names, "names" => names["frames"].map { |frame| frame["name"] })
    end
  end

  def marks(*command, **options)
    stacks("marks", 0, *command, **options)
  end

  def assert_complete(names, stack)
    assert_equal names, stack["names"].first(names.size)
    assert stack["complete"], stack["names"].inspect
  end

  def agrees?(stack)
    stack["addresses"] == stack["libdw"].map(&:first)
  end
end
