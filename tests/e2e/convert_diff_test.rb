# frozen_string_literal: true

require "cgi"
require "diff_test_case"

# rt-convert --base.
class ConvertDiffTest < DiffTestCase
  Box = Struct.new(:colour, :value, :name, :figures)

  def setup
    super
    timed("base.rtf", { "steady" => 500, "slower" => 100, "faster" => 300, %w[steady old] => 50 })
    moved = CaptureScript::Frame.new("steady", "/elsewhere/app.rb", 40, 0)
    timed("new.rtf", { moved => 550, "slower" => 300, "faster" => 200, "fresh" => 70 })
  end

  def boxes(*arguments)
    svg = tool!("rt-convert", *arguments, "-o", "-").out
    assert_equal 0, execute("xmllint", "--noout", "-", stdin_data: svg).status
    found = svg.scan(/<g class="([^"]*)" data-start="\d+" data-value="(\d+)"><title>(.*)\n([^<\n]*)/)
    found.map { |colour, value, name, rest| Box.new(colour, Integer(value), CGI.unescapeHTML(name), rest) }
  end

  def test_widths_are_new_and_colours_are_changes
    drawn = boxes("new.rtf", "--base", "base.rtf").map { |box| [box.name, box.colour, box.value / MS] }
    assert_equal [["all", "grew s1", 1170], ["<main>", "grew s1", 1120], ["faster", "shrank s2", 200],
                  ["fresh", "grew s3", 70], ["slower", "grew s3", 300], ["steady", "same s0", 550],
                  ["[only in base]", "vanished s0", 50], ["<main>", "vanished s0", 50],
                  ["steady", "vanished s0", 50], ["old", "vanished s0", 50]], drawn
  end

  def test_figures_are_per_run
    join("two.rtf", ["base.rtf", timed("second.rtf", { "slower" => 200 })])
    slower = boxes("new.rtf", "--base", "two.rtf").find { |box| box.name == "slower" }
    assert_equal "150 ms -> 300 ms, +100%", CGI.unescapeHTML(slower.figures)
  end

  def test_hostile_and_empty_captures
    capture("empty.rtf") { finish(1) }
    assert_empty HOSTILE_NAMES.values - boxes("empty.rtf", "--base", hostile_capture).map(&:name)
    assert_empty boxes("empty.rtf", "--base", "empty.rtf")
  end

  def test_it_is_a_flame_graph_unless_something_says_otherwise
    tool!("rt-convert", "new.rtf", "--base", "base.rtf")
    assert_includes File.read(path("new.svg")), "[only in base]"
    { %w[--to pprof] => /only to flamegraph/, %w[-o x.folded] => /only to flamegraph/,
      %w[--to rtf -o x.rtf] => /only to flamegraph/, %w[--reverse] => /--reverse/,
      %w[--to flamegraph -o base.rtf] => /won't be overwritten/ }.each do |options, message|
      assert_fails(message, "rt-convert", "new.rtf", "--base", "base.rtf", *options)
    end
    assert_fails(/can't be compared/, "rt-convert", "new.rtf", "--base", calls_capture)
  end
end
