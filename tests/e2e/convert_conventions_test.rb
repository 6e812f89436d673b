# frozen_string_literal: true

require "offline_test"

# What each format's documentation or main reader expects of a file, beyond the right totals.
class ConvertConventionsTest < OfflineTest
  PPROF = File.join(ROOT, "tests/consumers/bin/pprof")
  FLAMEGRAPH = "/usr/share/perl5/Devel/NYTProf/flamegraph.pl"
  ORIGIN = 1_700_000_000 * 1000 * MS
  SPACES = (0xA0..0x3000).map { |code| [code].pack("U") }.grep(/\p{Zs}/).unshift(" ").freeze

  def pprof(*arguments)
    need File.executable?(PPROF), "tests/consumers/install"
    execute(PPROF, *arguments).out
  end

  def pprof_times(*arguments)
    text = execute("protoc", "--decode=perftools.profiles.Profile", "-I#{ROOT}/schema", "pprof.proto",
                   stdin_data: execute("gzip", "-dc", convert("pprof", *arguments), binmode: true).out).out
    %w[time duration].map { |field| text[/^#{field}_nanos: (.*)/, 1].to_i }
  end

  # The nth name is the only frame for n ms.
  def capture_of_names(names)
    capture do
      time = 0
      names.each.with_index(1) { |name, weight| sample(time, time += weight, [name]) }
      finish(time)
    end
  end

  def test_flamegraph_pl_takes_no_part_of_a_name_for_a_value
    need File.exist?(FLAMEGRAPH), "libdevel-nytprof-perl"
    names = SPACES.map { |space| "Thread#{space}12" } + ["version 1.5", "a;b"]
    text = File.read(convert("folded", capture_of_names(names)))
    # Versions newer than Debian's read UTF-8, as -CS makes this one do.
    picture = execute("perl", "-CS", FLAMEGRAPH, stdin_data: text).out
    boxes = picture.scan(%r{<title>(.*) \(([\d,]+) samples, [\d.]+%\)</title>}).to_h do |name, value|
      [name.b.gsub(/\\x(\h\h)/) { [Regexp.last_match(1)].pack("H*") }, value.delete(",").to_i / MS]
    end
    assert_equal names.map(&:b).each.with_index(1).to_h.merge("all" => (1..names.size).sum), boxes
  end

  def test_no_folded_line_looks_like_a_comment
    file = convert("folded", capture_of_names(["# first", "#<Class:Cart> x", "a # b"]))
    assert_equal ["#\\x20first 1000000\n", "#<Class:Cart> x 2000000\n", "a # b 3000000\n"],
                 File.readlines(file)
    assert_equal File.read(file), File.read(convert("folded", file, name: "again"))
  end

  def test_boxes_are_placed_to_a_hundredth_of_a_pixel
    # Some fall on eighths of a pixel, which are ties.
    values = [*1..200, (1176 * 32) - 20_100]
    lines = values.each_with_index.map { |value, index| "main;f#{1000 + index} #{value}\n" }
    File.write(path("in.folded"), lines.join)
    boxes = File.read(convert("flamegraph",
                              "in.folded")).scan(%r{</title><rect x="(.*?)" y="124" width="(.*?)"})
    expected = values.each_with_index.map do |value, index|
      width = value / 32.0
      [12 + (values.first(index).sum / 32.0), width > 2 ? width - 1 : width / 2].map do |it|
        format("%.2f", it)
      end
    end
    assert_equal expected, boxes
  end

  def test_pprof_starts_where_the_selection_does
    assert_equal [ORIGIN, 1000 * MS], pprof_times(shop_capture)
    assert_equal [ORIGIN + (200 * MS), 300 * MS], pprof_times(*%w[app.rtf --since 200ms --until 500ms])
    capture("later.rtf", start: 5000) do
      sample(5000, 5010, ["main"])
      finish(5010)
    end
    assert_equal [ORIGIN, 1010 * MS], pprof_times("later.rtf", "app.rtf")
    File.write(path("timeless.folded"), "main;work 3\n")
    assert_equal [0, 0], pprof_times("timeless.folded")
  end

  def test_the_first_mapping_of_a_pprof_is_the_program
    File.write(path("shop.c"), "int main(void) { return 0; }\n")
    execute(*%w[cc -g -Wl,--build-id=0x1234abcd shop.c -o unstripped])
    offset = execute("nm", "unstripped").out[/^(\h+) T main/, 1].hex
    capture do
      libraries = [native("start", "/lib/libc.so.6", 0x10), native("add", "/lib/add.so", 0x20)]
      program = native(nil, "/srv/shop.solo", offset, build_id: "1234abcd")
      sample(0, 10, ["Cart#total", *libraries, kernel("schedule"), program])
      finish(10)
    end
    file = convert("pprof", "app.rtf")
    assert_match(/\AFile: shop.solo\nBuild ID: 1234abcd\n/, pprof("-top", file))
    assert_match(/^ +10ms +100% .* main$/, pprof("-top", "-symbolize=local:force", "unstripped", file))
    refute_match(/^File:/, pprof("-top", convert("pprof", shop_capture)))
  end

  def test_speedscope_is_told_the_exporter_as_name_at_version
    assert_equal "rtrace@#{tool!('rt-convert', '--version').out.split.last}",
                 JSON.parse(File.read(convert("speedscope", shop_capture)))["exporter"]
  end

  def test_speedscope_is_given_no_line_that_is_unknown
    capture do
      sample(0, 10,
             [native("main", "/srv/shop", 0x10, file: "shop.c", line: 1), native("add", "/lib/add.so", 0x20)])
      finish(10)
    end
    assert_equal [{ "name" => "main", "file" => "shop.c", "line" => 1 },
                  { "name" => "add", "file" => "/lib/add.so" }],
                 JSON.parse(File.read(convert("speedscope", "app.rtf")))["shared"]["frames"]
  end
end
