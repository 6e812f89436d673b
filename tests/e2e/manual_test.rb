# frozen_string_literal: true

require "helper"

# The manual against the product: its links lead somewhere, and it and the programs have the same options.
class ManualTest < ToolTest
  PAGES = Dir[File.join(ROOT, "{README,docs/*,schema/*}.md")].to_h { |page| [page, File.read(page)] }
  PROGRAMS = %w[rt-record rt-analyze rt-convert rt-view rt-layout].freeze
  OPTION = /(?<![\w-])--?[a-zA-Z][a-z-]*/.freeze

  def prose(page)
    PAGES.fetch(page).gsub(/^```.*?^```/m, "")
  end

  # As GitHub makes them.
  def anchors(page)
    prose(page).scan(/^#+ (.*)/).map { |(title)| title.downcase.gsub(/[^\w -]/, "").tr(" ", "-") }
  end

  # Each as a list of its spellings.
  def options(program)
    tool!(program, "--help").out.scan(/^ +(?:(-\w), )?(--[a-z-]+)/).map(&:compact)
  end

  def test_every_link_leads_to_a_file_and_a_heading
    links = PAGES.keys.flat_map do |page|
      prose(page).gsub(/`[^`\n]*`/, "").scan(/\]\((?!https:)([^)]+)\)/).map { |(link)| [page, link] }
    end
    broken = links.reject do |page, link|
      file, anchor = link.split("#")
      target = file.empty? ? page : File.expand_path(file, File.dirname(page))
      File.exist?(target) && (!anchor || anchors(target).include?(anchor))
    end
    assert_operator links.size, :>, 100
    assert_empty broken
  end

  def test_the_readme_lists_every_page
    readme = PAGES.fetch(File.join(ROOT, "README.md"))
    pages = PAGES.keys.map { |page| page.delete_prefix("#{ROOT}/") } - ["README.md"]
    assert_empty(pages.reject { |page| readme.include?("](#{page})") })
  end

  def test_the_commands_have_only_options_that_exist
    PROGRAMS.each do |program|
      commands = PAGES.values.flat_map { |text| text.scan(/#{program} ((?:(?! -- | rt-)[^`|#&;(\n])*)/) }
      used = commands.flatten.flat_map { |command| command.scan(OPTION) }.uniq
      refute_empty used
      assert_empty used - options(program).flatten, program
    end
  end

  def test_every_option_is_in_the_manual
    mentioned = PAGES.values.flat_map { |text| text.scan(OPTION) } + %w[--help --version]
    PROGRAMS.each do |program|
      assert_empty options(program).select { |spellings| (spellings & mentioned).empty? }, program
    end
  end
end
