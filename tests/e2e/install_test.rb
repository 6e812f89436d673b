# frozen_string_literal: true

require "installing"

# `make install` into a DESTDIR. tests/packages has the slower checks.
class InstallTest < InstallingTest
  FOLDERS = { PREFIX: "/opt/rt", LIBDIR: "/opt/rt/lib64", RUBYDIR: "/opt/rt/ruby" }.freeze
  SANITIZERS = SANITIZED ? ["-fsanitize=#{ENV.fetch('RT_SANITIZE')}"] : []
  STRICT = %w[-Wall -Wextra -Wpedantic -Werror].freeze
  STAGE = Dir.mktmpdir("rtrace-stage")
  Minitest.after_run { FileUtils.rm_rf(STAGE) }

  # A path in the one installation that these tests share.
  def installed(name)
    install(DESTDIR: STAGE, **FOLDERS) if Dir.empty?(STAGE)
    File.join(STAGE, "opt/rt", name)
  end

  def flags(*arguments)
    search = { "PKG_CONFIG_LIBDIR" => installed("lib64/pkgconfig"), "PKG_CONFIG_SYSROOT_DIR" => STAGE }
    run!(search, "pkg-config", *arguments).shellsplit
  end

  def run_linked(*command)
    execute({ "LD_LIBRARY_PATH" => installed("lib64") }, *command)
  end

  # The functions and variables that headers declare and don't define, by the compiler's own list.
  def declared(*headers)
    File.write(path("all.c"), headers.map { |name| "#include <rtrace/#{name}.h>\n" }.join)
    run!("gcc", "-fsyntax-only", "-aux-info", "declared", "-I", installed("include"), "all.c")
    File.read(path("declared")).scan(%r{^/\* \S*/include/rtrace/\S* \*/ extern [^(]*?(\w+) [(;]}).flatten.sort
  end

  def symbols(*arguments)
    run!("nm", "--defined-only", "--extern-only", *arguments).scan(/^\h+ [^A] (\S+)/).flatten.sort
  end

  def test_the_main_job_through_links_to_the_programs
    FileUtils.mkdir(path("links"))
    FileUtils.ln_s(Dir[installed("bin/*")], path("links"))
    assert_equal PROGRAMS, files_in("links")
    assert_main_job path("links")
  end

  def test_ruby_finds_the_library_and_that_finds_the_recorder
    script = 'require "rtrace"; Rtrace.record("block.rtf") { Rtrace.span("inside") { Rtrace::Rack } }'
    run!(UNSET, "ruby", "--disable-gems", "-I", installed("ruby"), "-e", script)
    assert_includes run!(installed("bin/rt-analyze"), "spans", "block.rtf"), "inside"
    assert_includes File.read(File.join(ROOT, "ruby/rtrace.gemspec")), %(version = "#{VERSION}")
  end

  def test_the_sample_reads_a_capture_through_either_library
    capture = File.join(ROOT, "samples/shop.rtf")
    top = analyze("top", capture, "-n", 10)["functions"]
    expected = top.map { |row| "#{row['self']} ns  #{row['name']}" }
    run!("cc", "-c", *STRICT, File.join(ROOT, "samples/hottest.c"), *flags("--cflags", "rtrace"))
    run!("cc", *SANITIZERS, "hottest.o", "-o", "shared", *flags("--libs", "rtrace"))
    run!("cc", *SANITIZERS, "hottest.o", "-o", "static", "-Wl,-Bstatic",
         *flags("--libs", "--static", "rtrace"), "-Wl,-Bdynamic")
    assert_includes run!("readelf", "-d", "shared"), "[librtrace.so.0]"
    assert_equal expected, run_linked("./shared", capture).out.lines.map(&:strip)
    assert_equal expected, run!("./static", capture).lines.map(&:strip)
    assert_equal 2, run_linked("./shared", "hottest.o").status
    assert_equal [VERSION] * 2, flags("--modversion", "rtrace", "rtrace-collector")
  end

  def test_the_libraries_export_what_their_headers_declare_and_nothing_else
    collector = (declared("collector") | ["rtrace_recording_flag"]).sort
    { "librtrace" => declared("reader", "writer"), "librtrace-collector" => collector }.each do |name, wanted|
      exported = symbols("-D", installed("lib64/#{name}.so"))
      assert_equal wanted, exported.map { |symbol| symbol[/\w+/] }.sort, "#{name}.map and the headers differ"
      assert_empty exported.grep_v(/@@RTRACE_\w*\d\.\d+\z/)
      assert_equal wanted, symbols(installed("lib64/#{name}.a"))
    end
  end

  def test_each_header_compiles_alone_and_links_from_cplusplus
    headers = files_in(installed("include/rtrace"))
    assert_equal %w[capture.h collector.h error.h reader.h writer.h], headers
    sources = headers.map { |name| "#{name}.c" }
    sources.zip(headers) { |source, name| File.write(path(source), "#include <rtrace/#{name}>\n") }
    [%w[cc -std=c11], %w[g++ -x c++ -std=c++11]].each do |compiler|
      run!(*compiler, *STRICT, "-fsyntax-only", *flags("--cflags", "rtrace"), *sources)
    end
    uses = declared("reader", "writer", "collector").map { |name| "(void *)#{name}" }
    File.write(path("all.cc"), %(#include "all.c"\nvoid *all[] = {#{uses.join(', ')}};\nint main() {}\n))
    run!("g++", *SANITIZERS, "all.cc", *flags("--cflags", "--libs", "rtrace", "rtrace-collector"))
  end

  def test_every_option_is_in_the_man_page_and_both_completions
    PROGRAMS.each do |program|
      options = options_of(program)
      assert_includes options, "--help"
      page = File.read(installed("share/man/man1/#{program}.1")).gsub(/\\f.|\\&|\\/, "")
      assert_equal options, page.scan(/^\.TP\n(?:-\w, )?(--[\w-]+)/).flatten
      function = File.read(installed("share/zsh/site-functions/_#{program}"))
      assert_equal options, function.scan(/'\*(--[\w-]+)/).flatten
      script = %(. "$0"; COMP_WORDS=(rt --); COMP_CWORD=1; _#{program.tr('-', '_')}; echo ${COMPREPLY[*]})
      offered = run!("bash", "-c", script, installed("share/bash-completion/completions/#{program}"))
      assert_equal options, offered.split
    end
  end

  def test_uninstall_removes_all_that_was_installed_and_only_that
    stage = path("a stage")
    run!("cp", "-a", installed("../.."), stage)
    others = %w[opt/rt/bin/other opt/rt/include/rtrace/other.h]
    FileUtils.touch(others.map { |name| File.join(stage, name) })
    assert_operator files_in(stage).size, :>, 60
    install("uninstall", DESTDIR: stage, **FOLDERS)
    assert_equal others, files_in(stage)
    assert_equal ["opt/rt/include/rtrace"], Dir.glob("**/rtrace*", base: stage)
  end
end
