# frozen_string_literal: true

require "helper"

# What rt-layout refuses. Its tables are tried on live processes in record_rubies_test.rb.
class LayoutCommandTest < ToolTest
  def test_bad_input_is_refused_with_its_cause
    File.write(path("notes"), "text")
    { [] => /name one ELF file/,
      %w[absent] => /can't open absent: No such file/,
      %w[notes] => /notes: can't read it as ELF/,
      %w[/bin/sh] => /no debug information.*name the build's debug file/,
      ["--ruby", "3.4 beta", "notes"] => /--ruby .*expected one word/,
      %w[--ruby 4.1.0-preview1-x notes] => /--ruby .*up to 15 characters/ }.each do |arguments, message|
      result = tool("rt-layout", *arguments)
      assert_equal [2, ""], [result.status, result.out], result.err
      assert_match message, result.err
    end
  end

  def test_what_is_printed_meets_a_full_disk
    %w[--help --version].each do |option|
      result = execute("sh", "-c", '"$@" >/dev/full', "sh", program("rt-layout"), option)
      assert_equal 2, result.status
      assert_match(/can't write standard output: No space left/, result.err)
    end
  end
end
