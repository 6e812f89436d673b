# frozen_string_literal: true

require "installing"

# The installed man pages, manual and magic, in the programs that read them.
class DocumentsTest < InstallingTest
  def setup
    super
    install(PREFIX: path("rt"))
  end

  def page(program)
    path("rt/share/man/man1/#{program}.1")
  end

  def test_man_finds_each_page_and_neither_formatter_warns
    PROGRAMS.each do |program|
      shown = execute({ "MANWIDTH" => "80" }, "man", "-M", path("rt/share/man"), "--warnings=w", program)
      assert_equal ["", 0], [shown.err, shown.status]
      assert_empty options_of(program) - shown.out.scan(/--[a-z-]+/)
      assert_path_exists shown.out[/The manual:(.*?\.md)/m, 1].gsub(/\s/, "")
      refute_match(/@[A-Z]+@/, shown.out)
      assert_equal "", run!("mandoc", "-T", "lint", "-W", "warning", page(program))
      assert_match(/: "#{program} - \w/, run!("lexgrog", page(program)))
    end
  end

  # All but those that need a server, a browser or a Ruby's debug file.
  def test_the_examples_run
    File.write(path("app.rb"), "Array.new(300_000, &:to_s).sort\n")
    examples = PROGRAMS.flat_map { |program| File.read(page(program)).scan(/^\.EX\n(.*?)^\.EE/m) }
    commands = examples.join.delete("\\").lines(chomp: true).grep_v(/4242|rt-view|rt-layout/)
    recordings, others = commands.partition { |command| command.start_with?("rt-record") }
    assert_operator commands.size, :>=, 8
    search = { "PATH" => "#{path('rt/bin')}:#{ENV.fetch('PATH')}" }
    recordings.each { |command| run!(search, command) }
    %w[base new].each { |name| FileUtils.cp(path("app.rtf"), path("#{name}.rtf")) }
    others.each { |command| assert_includes [0, 3], execute(search, command).status, command }
  end

  def test_the_manuals_links_hold_where_it_is_installed
    links = Dir[path("rt/share/doc/rtrace/**/*.md")].flat_map do |file|
      prose = File.read(file).gsub(/^```.*?^```/m, "").gsub(/`[^`\n]*`/, "")
      prose.scan(/\]\((?!https:)([^)#]+)/).map { |(link)| File.expand_path(link, File.dirname(file)) }
    end
    assert_operator links.size, :>, 100
    assert_empty(links.uniq.reject { |link| File.exist?(link) })
  end

  def test_file_knows_a_capture_by_the_magic
    assert_match(/\Artrace capture/, run!("file", "-b", "-m", "rt/share/rtrace/rtrace.magic",
                                          "rt/share/doc/rtrace/samples/shop.rtf"))
  end
end
