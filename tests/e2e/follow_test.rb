# frozen_string_literal: true

require "fcntl"
require "offline_test"
require "pty"
require "serving"

# rt-view and rt-analyze top --follow, on captures that are still being written.
class FollowTest < OfflineTest
  include Serving

  def teardown
    super
    @writer&.close
  end

  # Four chunks, of which the third starts an epoch.
  def chunks
    @chunks ||= File.binread(path(capture("whole.rtf", period: 0, epoch: 6000) do
      state(0, :cpu)
      call(0, 12_000, "main") do
        span_begin(500, 1, "GET")
        call(1000, 4000, "early\e[2J") { flush(3000) }
        flush(6000)
        span_end(7000, 1, name: "GET /cart")
        call(7000, 11_000, "late") { flush(9000) }
      end
      finish(12_000)
    end)).then do |bytes|
      (chunk_starts(bytes) << bytes.size).each_cons(2).map do |from, to|
        bytes[from...to]
      end
    end
  end

  # It holds a lock as rt-record does, so that no pause of the test passes for its death.
  def write(bytes)
    @writer ||= File.open(path("live.rtf"), "wb").tap do |file|
      file.fcntl(Fcntl::F_SETLK, [Fcntl::F_WRLCK, IO::SEEK_SET, 1 << 62, 1, 0].pack("s2x4q2ix4"))
      file.sync = true
    end
    @writer.write(bytes)
    "live.rtf"
  end

  def seconds(kind)
    boxes(kind).map { |box| [box.name, box.from / 1e9, box.to / 1e9] }
  end

  def wait_for_end(milliseconds)
    eventually("it has come to #{milliseconds} ms") { overview["end"] == milliseconds * MS }
  end

  def wait_until_over
    eventually("it is no longer live") { overview.then { |facts| facts unless facts["live"] } }
  end

  def test_it_grows_with_whole_chunks_and_shows_what_is_open
    start_view(write(chunks[0] + chunks[1][0, 40]))
    assert_equal [true, false, 3000 * MS, []], overview.values_at("live", "complete", "end", "warnings")
    assert_equal [["main", 0, 3], ['early\x1B[2J', 1, 3]], seconds("calls")
    assert_equal [["GET", 0.5, 3], ["on CPU", 0, 3]], seconds("spans") + seconds("states")

    write(chunks[1][40..] + chunks[2] + chunks[3].chop)
    wait_for_end(9000)
    assert_equal [true, []], overview.values_at("live", "warnings")
    assert_equal [["main", 0, 9], ['early\x1B[2J', 1, 4], ["late", 7, 9]], seconds("calls")
    assert_equal [2500 * MS, { "main" => 500 * MS, "late" => 2000 * MS }],
                 served_costs("calls", begin: 6500 * MS, end: 9000 * MS)

    write(chunks[3][-1])
    @writer.close
    assert_equal [true, 12_000 * MS, []], wait_until_over.values_at("complete", "end", "warnings")
    assert_equal [["late", 7, 11], ["GET /cart", 0.5, 7]], seconds("calls").last(1) + seconds("spans")
  end

  def test_it_says_when_the_file_is_replaced_or_truncated
    start_view(write(chunks[0]))
    File.rename(path("live.rtf"), path("old.rtf"))
    assert_match(/replaced or removed/, wait_until_over["warnings"].join)
    assert_equal 3000 * MS, served_costs("calls").first

    start_view("old.rtf")
    assert overview["live"]
    @writer.truncate(10)
    assert_match(/truncated or overwritten/, wait_until_over["warnings"].join)
    assert_match(/truncated or overwritten/, request("#{@address.path}profile?profile=calls").body)
    assert_equal 2, boxes("calls").size
  end

  def test_it_says_when_a_finished_file_is_replaced_or_an_earlier_one_overwritten
    start_view(shop_capture)
    File.rename(path(calls_capture), path("app.rtf"))
    eventually("it warns") { overview["warnings"].join.match?(/replaced or removed/) }
    assert_equal 700 * MS, served_costs("cpu").first

    start_view(shop_capture("first.rtf"), shop_capture("second.rtf"))
    File.binwrite(path("first.rtf"), File.binread(path("app.rtf")) * 9)
    assert_match(/truncated or overwritten/, request("#{@address.path}profile?profile=wall").body)
  end

  def test_an_end_record_is_not_the_end_while_the_recorder_keeps_the_file
    start_view(write(chunks.join))
    assert_equal [true, false, 12_000 * MS], overview.values_at("live", "complete", "end")
    write(File.binread(path(calls_capture)))
    @writer.close
    assert_equal [true, 12_100 * MS, []], wait_until_over.values_at("complete", "end", "warnings")
  end

  def test_all_runs_of_repeat_are_followed
    record = [program("rt-record"), "-o", path("real.rtf")] + %w[-q --flush 100ms --repeat 2 -r 0 --trace gc]
    script = "puts; $stdout.flush; gets"
    IO.popen([*record, "--", RbConfig.ruby, "--disable-gems", "-e", script], "r+") do |recorder|
      recorder.gets
      eventually("the file is there") { File.exist?(path("real.rtf")) }
      start_view("real.rtf")
      recorder.puts
      recorder.gets
      eventually("the second run shows") { overview["processes"].size == 2 }
      assert overview["live"]
      recorder.puts
      assert wait_until_over["complete"]
    end
  end

  def test_an_old_unfinished_capture_is_not_live
    File.binwrite(path("old.rtf"), chunks[0] + chunks[1].chop)
    File.utime(0, 0, path("old.rtf"))
    start_view("old.rtf")
    assert_equal [false, false], overview.values_at("live", "complete")
    assert_match(/cut short.*no end record/, overview["warnings"].join)
  end

  def test_a_real_recording_is_live_until_its_recorder_dies
    script = "def awaited; $stdin.gets; end; puts $$; $stdout.flush; $stdin.gets; awaited"
    record = [program("rt-record"), "-o", path("real.rtf")] + %w[-q --flush 100ms --rate 0 --trace calls --]
    IO.popen([*record, RbConfig.ruby, "--disable-gems", "-e", script], "r+") do |recorder|
      recorder.gets
      eventually("the file is there") { File.exist?(path("real.rtf")) }
      start_view("real.rtf")
      recorder.puts
      call = eventually("the call shows") { boxes("calls").find { |box| box.name == "Object#awaited" } }
      eventually("it has grown") { boxes("calls").any? { |box| box.from == call.from && box.to > call.to } }
      assert overview["live"]
      Process.kill("KILL", recorder.pid)
      assert_match(/no end record.*recorder died/, wait_until_over["warnings"].join)
    end
  end

  def follow(*options, &block)
    IO.popen([program("rt-analyze"), "top", "--follow", *options], chdir: @dir) do |pipe|
      Timeout.timeout(120) { block.call(pipe) }
    end
    assert_equal 0, Process.last_status.exitstatus
  end

  def test_top_gives_an_object_a_line_until_the_end_record
    follow(write(chunks[0]), "--json") do |pipe|
      first = JSON.parse(pipe.gets)
      assert_equal [0, 3000 * MS, true, 0], first.values_at("begin_ns", "end_ns", "live", "damage_count")
      assert_equal [3000 * MS, { "main" => 1000 * MS, 'early\x1B[2J' => 2000 * MS }], listed_costs(first)
      write(chunks.drop(1).join)
      @writer.close
      last = JSON.parse(pipe.readlines.last)
      assert_equal [7000 * MS, false, 0], last.values_at("begin_ns", "live", "damage_count")
      assert_equal [5000 * MS, { "main" => 1000 * MS, "late" => 4000 * MS }], listed_costs(last)
    end
  end

  def test_top_prints_plain_tables_to_a_pipe
    chunks
    table = tool!("rt-analyze", "top", "whole.rtf", "--since", "2").out
    assert_equal "From 2.0 s to 12.0 s\n#{table}",
                 tool!("rt-analyze", "top", "-f", "--window", 10, "whole.rtf").out
    assert_fails(/only to top/, "rt-analyze", "tree", "--follow", "whole.rtf")
    assert_fails(/--window says/, "rt-analyze", "top", "--follow", "--since", 1, "whole.rtf")
    File.write(path("notes.txt"), "hello")
    assert_fails(/not an rtrace capture/, "rt-analyze", "top", "--follow", "notes.txt")
  end

  def test_top_gives_up_on_a_file_that_nothing_writes_and_on_a_run_that_is_lost
    File.binwrite(path("old.rtf"), chunks[0])
    File.utime(Time.now - 9, Time.now - 9, path("old.rtf"))
    assert_match(/no end record/, tool!("rt-analyze", "top", "-f", "old.rtf").err)

    lost = File.binread(path(calls_capture))
    lost.setbyte(-1, lost.getbyte(-1) ^ 1)
    File.binwrite(path("joined.rtf"), chunks.join + lost)
    assert_fails(/this part is too damaged/, "rt-analyze", "top", "-f", "joined.rtf")
  end

  def test_top_can_be_ended_while_nobody_reads_its_pipe
    wide = capture do
      20_000.times { |step| sample(step, step + 1, ["method_#{step}"]) }
      finish(20_000)
    end
    IO.popen([program("rt-analyze"), "top", "-f", "--window", "60", "--full", path(wide)]) do |pipe|
      pipe.gets
      Process.kill("TERM", pipe.pid)
      assert_equal Signal.list["TERM"], Timeout.timeout(120) { Process.wait2(pipe.pid) }.last.termsig
    end
  end

  def test_top_gives_the_terminal_back_after_ctrl_c
    command = [program("rt-analyze"), "top", "--follow", path(write(chunks[0]))]
    PTY.spawn({ "TERM" => "xterm" }, *command) do |screen, keyboard, pid|
      shown = +""
      Timeout.timeout(120) do
        shown << screen.readpartial(4096) until shown.include?("main")
        keyboard.write("\C-c")
        shown << screen.readpartial(4096) until shown.match?(/\e\[\?1049l.*main/m)
      end
      assert_equal 0, Process.wait2(pid).last.exitstatus
      assert_equal %w[?1049h ?25l ?7l H J ?7h ?25h ?1049l], shown.scan(/\e\[([^a-zA-Z]*.)/).flatten
      assert_includes shown, 'early\x1B[2J'
    end
  end
end
