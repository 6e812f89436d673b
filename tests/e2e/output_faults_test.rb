# frozen_string_literal: true

require "io/nonblock"
require "offline_test"
require "run_ids"
require "zlib"

# rt-analyze, rt-convert and rt-view when the disk is full, a reader is slow or gone, or a signal comes.
class OutputFaultsTest < OfflineTest
  include RunIds

  EVERY_FORMAT = (FORMATS + %w[html perfetto jsonl rtf]).freeze
  ANALYSES = (COMMANDS + ["diff app.rtf"]).map { |command| ["rt-analyze", *command.split, "app.rtf"] }.freeze
  CONVERSIONS = EVERY_FORMAT.map { |format| ["rt-convert", "app.rtf", "--to", format, "-o", "-"] }.freeze
  SET_PIPE_SIZE = 1031

  def large_capture(stacks = 2000)
    capture do
      frames(%w[alpha beta gamma delta])
      many_stacks(stacks, 1, 20, 4)
      finish(stacks)
    end
  end

  # The exit status and the messages.
  def run_into(output, name, *arguments)
    system(program(name), *arguments, chdir: @dir, out: output, err: path("errors"))
    [Process.last_status.exitstatus, File.read(path("errors"))]
  end

  def test_a_disk_that_fills_at_any_point_keeps_the_older_file
    shop_capture
    File.write(path("out"), "older")
    EVERY_FORMAT.each do |format|
      command = ["rt-convert", "app.rtf", "--to", format, "-o"]
      size = tool!(*command, "-", binmode: true).out.size
      [0, size / 2, size - 1].each do |room|
        assert_fails(/can't write out: .*make room/, *command, "out", rlimit_fsize: room)
      end
      assert_fails(%r{can't write /dev/full: No space left}, *command, "/dev/full")
    end
    assert_equal [%w[app.rtf out], "older"], [Dir.children(@dir).sort, File.read(path("out"))]
    assert_predicate File.stat("/dev/full"), :chardev?
  end

  def test_a_full_standard_output
    shop_capture
    (ANALYSES + CONVERSIONS + [%w[rt-view app.rtf]]).each do |command|
      status, errors = run_into("/dev/full", *command)
      assert_equal 2, status, command
      assert_match(/can't write .*standard output: No space left/, errors, command)
    end
  end

  def test_a_full_temporary_folder
    File.write(path("app.folded"), (1..5000).map { |line| "a;#{line**5} 1\n" }.join)
    File.binwrite(path("app.gz"), Zlib.gzip(File.binread(path(large_capture(20_000)))))
    commands = %w[chrome perfetto].map { |format| ["rt-convert", "app.rtf", "--to", format, "-o", "out"] }
    commands += %w[app.folded app.gz].map { |file| ["rt-convert", file, "-o", "out.svg"] }
    (commands + [%w[rt-view app.rtf]]).each do |command|
      assert_fails(/can't keep .* File too large.*TMPDIR/, *command, rlimit_fsize: 2048)
    end
    assert_equal %w[app.folded app.gz app.rtf], Dir.children(@dir).sort
  end

  def test_a_file_system_that_is_really_full
    need execute("unshare", "-m", "true").status.zero?, "a mount namespace"
    large_capture
    Dir.mkdir(path("small"))
    result = execute("unshare", "-m", "sh", "-c", <<~SCRIPT, program("rt-convert"))
      mount -t tmpfs -o size=8k none small && echo older >small/out.svg || exit
      "$0" app.rtf -o small/out.svg; echo $?
      TMPDIR=small "$0" app.rtf -o out.trace.json; echo $?
      ls -A small; cat small/out.svg
    SCRIPT
    assert_equal %w[2 2 out.svg older], result.out.split
    assert_match(/can't write small.out.svg: No space left.*make room.*\n.*in small: No space left.*TMPDIR/,
                 result.err)
    assert_equal %w[app.rtf small], Dir.children(@dir).sort
  end

  # As head does. The verdict of verify and diff stands.
  def test_a_closed_pipe_ends_it_quietly
    large_capture
    File.binwrite(path("cut.rtf"), "#{File.binread(path('app.rtf'))}junk")
    IO.pipe do |reader, writer|
      reader.close
      (CONVERSIONS + [%w[rt-analyze top app.rtf]]).each do |command|
        assert_equal [0, ""], run_into(writer, *command), command
      end
      assert_equal [1, ""], run_into(writer, "rt-analyze", "verify", "cut.rtf")
      assert_equal [2, "rt-view: can't write the address to standard output: Broken pipe\n"],
                   run_into(writer, "rt-view", "app.rtf")
    end
  end

  # Each output is more than the pipe holds, so it is still being written when the reader leaves.
  def test_a_named_pipe_that_is_closed_is_an_error
    large_capture
    File.mkfifo(path("pipe"))
    EVERY_FORMAT.each do |format|
      reader = File.open(path("pipe"), File::RDWR)
      reader.fcntl(SET_PIPE_SIZE, 4096)
      leaver = Thread.new { reader.sysread(1).then { reader.close } }
      assert_equal [2, "rt-convert: can't write pipe: Broken pipe; its reader left before the end\n"],
                   run_into(File::NULL, "rt-convert", "app.rtf", "--to", format, "-o", "pipe"), format
      leaver.join
    end
  end

  # A pipe of one page that doesn't block takes part of each write, or refuses it for now.
  def test_slow_output_loses_nothing
    large_capture(300)
    (CONVERSIONS + [%w[rt-analyze tree app.rtf --full]]).each do |name, *arguments|
      IO.pipe(binmode: true) do |reader, writer|
        writer.fcntl(SET_PIPE_SIZE, 4096)
        pid = spawn(program(name), *arguments, chdir: @dir, out: writer)
        writer.nonblock = true
        writer.close
        assert_equal(*[tool!(name, *arguments, binmode: true).out, reader.read].map do |out|
                       without_run_ids(out)
                     end)
        assert_predicate Process.wait2(pid).last, :success?
      end
    end
  end

  # Sends the signal while the program waits for the rest of its input. Returns what it printed.
  def interrupt(signal, name, *arguments)
    bytes = File.binread(path("app.rtf"))
    IO.pipe do |reader, writer|
      handler = trap(signal, "SYSTEM_DEFAULT")
      pid = spawn(program(name), *arguments, chdir: @dir, in: reader, %i[out err] => path("said"),
                                             rlimit_core: 0)
      trap(signal, handler)
      # More than a pipe holds, so that it is reading by the time this returns.
      writer.write(bytes * (200_000 / bytes.size))
      Process.kill(signal, pid)
      assert_equal Signal.list[signal], Process.wait2(pid).last.termsig
    end
    File.read(path("said"))
  end

  def test_a_signal_leaves_no_file_and_no_result
    shop_capture
    File.write(path("out.svg"), "older")
    %w[INT TERM HUP QUIT XCPU].each do |signal|
      assert_equal "rt-convert: stopped by a signal, so the output wasn't written\n",
                   interrupt(signal, "rt-convert", "-", "-o", "out.svg")
      assert_empty interrupt(signal, "rt-analyze", "top", "-")
    end
    assert_equal [%w[app.rtf out.svg said], "older"], [Dir.children(@dir).sort, File.read(path("out.svg"))]
  end
end
