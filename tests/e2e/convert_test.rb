# frozen_string_literal: true

require "offline_test"
require "pty"

# rt-convert as a program: its arguments and its files.
class ConvertTest < OfflineTest
  def on_terminal(*arguments)
    PTY.spawn({ "TERM" => "xterm" }, program("rt-convert"), *arguments, chdir: @dir) do |screen, _, pid|
      text = +""
      begin
        loop { text << screen.readpartial(4096) }
      rescue Errno::EIO, EOFError
        return [text, Process.wait2(pid).last.exitstatus]
      end
    end
  end

  def large_capture
    capture do
      frames(%w[alpha beta gamma delta])
      many_stacks(2000, 1, 20, 4)
      finish(2000)
    end
  end

  def test_default_names
    shop_capture
    FORMATS.each { |format| assert_empty tool!("rt-convert", "app.rtf", "--to", format).err }
    assert_equal %w[app.folded app.pb.gz app.rtf app.speedscope.json app.svg app.trace.json],
                 Dir.children(@dir).sort
    assert_equal 0o666 & ~File.umask, File.stat(path("app.svg")).mode & 0o777
  end

  def test_the_format_follows_from_the_ending
    tool!("rt-convert", shop_capture, "-o", "picture.svg")
    assert_match(/\A<\?xml/, File.read(path("picture.svg")))
  end

  def test_folded_is_sorted_and_has_each_stack_once
    assert_equal <<~TEXT, File.read(convert("folded", shop_capture, "--profile", "wall"))
      <main>;IO#read 950000000
      <main>;Kernel#sleep 500000000
      <main>;Shop::Cart#total 350000000
      <main>;Shop::Cart#total;Array#sum 100000000
      <main>;Shop::Cart#total;[gc] 50000000
      Worker#run;Array#sum 200000000
      Worker#run;Thread::Queue#pop 350000000
      Worker#run;[gvl wait] 450000000
      [unknown] 50000000
    TEXT
    assert_equal({ "Array#sum;Worker#run" => 200 },
                 stacks_in_ms("app.rtf", "--reverse", "--thread", "worker"))
  end

  def test_folded_joins_functions_that_read_the_same
    capture do
      sample(0, 1, [at("<top (required)>", "a.rb")])
      sample(1, 3, [at("<top (required)>", "b.rb")])
      finish(3)
    end
    assert_equal "<top (required)> 3000000\n", File.read(convert("folded", "app.rtf"))
  end

  def test_folded_keeps_hostile_names_at_their_depth
    names = HOSTILE_NAMES.values.map { |name| name.sub(";") { '\x3B' }.sub(" 12") { '\x2012' } }
    assert_equal names.each.with_index(1).to_h { |name, weight|
                   [["<main>", name], weight * MS]
                 }, folded(hostile_capture)
    refute_match(/\s[\d.]+\s\d+$/, File.read(convert("folded", "hostile.rtf")))
  end

  def test_outputs_are_the_same_every_time
    bytes = File.binread(path(shop_capture))
    FORMATS.each do |format|
      piped = tool!("rt-convert", "-", "--to", format, stdin_data: bytes, binmode: true)
      assert_equal File.binread(convert(format, "app.rtf")), piped.out
    end
  end

  def test_mistakes_name_their_cure
    shop_capture
    { %w[app.rtf -o speedscope] => /Try: rt-convert app.rtf --to speedscope$/,
      %w[app.rtf] => /--to flamegraph/, %w[--to pprof] => /which capture/,
      %w[app.rtf --to callgrind] => /formats are: flamegraph, folded, pprof, chrome, speedscope/,
      %w[app.rtf --to pprof --reverse] => /--reverse doesn't apply/,
      %w[app.rtf --to pprof -o missing/out] => %r{can't write missing/out: No such file},
      %w[app.rtf --to pprof -o .] => /Is a directory/ }.each do |arguments, message|
      assert_fails message, "rt-convert", *arguments
    end
    assert_equal ["app.rtf"], Dir.children(@dir)
  end

  def test_no_capture_is_overwritten
    captures = [shop_capture, calls_capture].to_h { |name| [name, File.binread(path(name))] }
    File.symlink("app.rtf", path("link"))
    %w[app.rtf ./link calls.rtf].each do |output|
      assert_fails(/won't be overwritten/, "rt-convert", "app.rtf", "--to", "folded", "-o", output)
    end
    captures.each { |name, bytes| assert_equal bytes, File.binread(path(name)) }
  end

  def test_a_link_is_followed_and_a_mode_kept
    Dir.mkdir(path("sub"))
    File.write(path("sub/real"), "older", perm: 0o600)
    File.symlink("real", path("sub/link"))
    tool!("rt-convert", shop_capture, "--to", "folded", "-o", "sub/link", "--pid", 200)
    assert_equal ["[unknown] 50000000\n", 0o600],
                 [File.read(path("sub/real")), File.stat(path("sub/real")).mode & 0o777]
    assert File.symlink?(path("sub/link"))
  end

  def test_fifos_and_redirected_output_are_written_directly
    command = [program("rt-convert"), path(shop_capture), "--to", "folded", "--pid", "200", "-o"]
    File.mkfifo(path("fifo"))
    reader = Thread.new { File.read(path("fifo")) }
    assert system(*command, path("fifo"))
    assert_equal "[unknown] 50000000\n", reader.value
    File.write(path("log"), "older\n")
    assert system(*command, "/dev/fd/1", out: [path("log"), "a"])
    assert_equal "older\n[unknown] 50000000\n", File.read(path("log"))
  end

  def test_a_terminal_is_told_the_result_and_spared_gzip
    text, status = on_terminal(shop_capture, "--to", "pprof", "-o", "-")
    assert_equal 2, status
    assert_match(/binary.*-o/, text)
    text, status = on_terminal("app.rtf", "--to", "pprof")
    assert_equal 0, status
    assert_match(/wrote app.pb.gz .*CPU time: 700 ms/, text)
  end

  def test_the_deepest_stack
    capture do
      sample(0, 10, ["main"] + (["again"] * 131_071))
      finish(10)
    end
    assert_equal [[131_072, 10 * MS]], (folded("app.rtf").map { |stack, value| [stack.size, value] })
    assert_equal({ "again" => [10 * MS] * 2, "main" => [0, 10 * MS] }, top("app.rtf"))
    FORMATS.each do |format|
      tool!("rt-convert", "app.rtf", "--to", format, rlimit_stack: 1 << 20)
    end
  end

  def test_many_fibers_share_a_track
    capture(period: 0) do
      1.upto(150) do |id|
        fiber(id, id)
        enter(id, "body")
      end
      finish(151)
    end
    events = JSON.parse(File.read(convert("chrome", "app.rtf")))["traceEvents"]
    slices = events.select { |event| event["ph"] == "X" }
    assert_equal [1000] * 150, pluck(slices, "dur")
    assert_equal ([1] * 100) + [50], slices.group_by { |slice| slice["tid"] }.values.map(&:size)
  end

  def test_a_flame_graph_leaves_out_slivers_and_says_so
    capture do
      frames(Array.new(10) { |index| "method#{index}" })
      many_stacks(30_000, 1, 5, 10)
      finish(30_000)
    end
    assert_match(/note: boxes under .* left out/, tool!("rt-convert", "app.rtf", "--to", "flamegraph").err)
    assert_match(/id="subtitle".*are left out/, File.read(path("app.svg")))
    assert_equal 11_111, File.read(path("app.svg")).scan("data-value").size
    assert_equal 41_111, File.read(convert("flamegraph", "app.rtf", "--full")).scan("data-value").size
  end

  def test_speedscope_keeps_time_order_while_it_can
    capture do
      100_002.times { |time| sample(time, time + 1, [time.even? ? "tick" : "tock"]) }
      finish(100_002)
    end
    weights = [%w[--until 3ms], [], %w[--full]].map do |options|
      JSON.parse(File.read(convert("speedscope", "app.rtf", *options)))["profiles"][0]["weights"]
    end
    assert_equal [[MS] * 3, [50_001 * MS] * 2, [MS] * 100_002], weights
  end

  def test_full_keeps_every_call_in_little_memory
    capture(period: 0) do
      frames(%w[a b])
      many_calls(0, 600_000, Rational(1, 1000), 2)
      finish(1200)
    end
    assert_empty tool!("rt-convert", "app.rtf", "--to", "chrome", "--full", "--max-memory", "16M").err
    assert_equal 600_000, (File.foreach(path("app.trace.json")).count { |line| line.include?('"dur":1,') })
  end
end
