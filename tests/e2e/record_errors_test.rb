# frozen_string_literal: true

require "recording"

# Bad input gets an error that names the cause, and loses nothing.
class RecordErrorsTest < RecordingTest
  TOUCH = ["--", "touch", "ran"].freeze

  def test_bad_options
    {
      [] => /nothing to record/,
      %w[4242] => /use --pid 4242/,
      %w[--pid abc] => /--pid 'abc': expected one process id/,
      %w[--pid 0] => /expected one process id/,
      %w[--pid 99999999999] => /expected one process id/,
      ["-d", "soon", *TOUCH] => /--duration 'soon': expected a time/,
      ["-d", "0", *TOUCH] => /at least 1ms/,
      ["-r", "-5", *TOUCH] => /--rate '-5'/,
      ["-r", "1000000", *TOUCH] => /from 0 to 10000/,
      ["--meta", "oops", *TOUCH] => /expected KEY=VALUE/,
      ["--format", "pprof", *TOUCH] => /unknown option --format/,
      ["--pid", "4242", *TOUCH] => /either --pid or a command/,
      ["-o", "speedscope", *TOUCH] => /not a format.*rt-convert app.rtf --to speedscope/m,
      ["-o", "missing/app.rtf", *TOUCH] => %r{can't create missing/app.rtf: No such file},
      ["-o", "x" * 300, *TOUCH] => /File name too long/,
      ["-o", ".", *TOUCH] => /is a directory/,
      ["-o", "/dev/full", *TOUCH] => /No space left/
    }.each { |arguments, message| assert_refused message, *arguments }
    assert_empty Dir.children(@dir)
  end

  def test_pids_that_cannot_be_recorded
    gone = background("true").tap { |pid| finish(pid) }
    assert_refused(/no such process: there is no pid #{gone}/, "--pid", gone)
    pid, = start(*ruby("states", "four"))
    assert_refused(/is a thread of process #{pid}/, "--pid",
                   Dir.children("/proc/#{pid}/task").map(&:to_i).max)
    assert_empty Dir.children(@dir)
  end

  def test_no_permission_names_the_permission
    need ROOT_USER, "root"
    pid, = start(*ruby("states"))
    FileUtils.cp(program("rt-record"), @dir)
    File.chmod(0o777, @dir)
    result = execute("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "./rt-record", "--pid",
                     pid.to_s)
    assert_equal 125, result.status
    assert_match(/no permission to read process #{pid}: its owner is root.*CAP_SYS_PTRACE.*sudo/, result.err)
    refute_match(/version|layout/, result.err)
  end

  def test_a_command_that_cannot_run_leaves_the_earlier_capture
    record!("--", RUBY, "-e", "1")
    earlier = File.binread(path("app.rtf"))
    File.write(path("plain"), "")
    assert_refused(/no-such-program: command not found/, "-o", "app.rtf", "--", "no-such-program",
                   status: 127)
    assert_refused(%r{can't run ./plain: Permission denied}, "-o", "app.rtf", "--", "./plain", status: 126)
    assert_equal earlier, File.binread(path("app.rtf"))
    assert_equal %w[app.rtf plain], Dir.children(@dir).sort
  end

  def test_an_earlier_capture_is_kept
    record!("--", RUBY, "-e", "1")
    earlier = File.binread(path("app.rtf"))
    assert_includes record!("--", RUBY, "-e", "1").err, "app.rtf.old"
    assert_equal earlier, File.binread(path("app.rtf.old"))
    refute_equal earlier, File.binread(path("app.rtf"))

    File.write(path("app.rtf.old"), "notes")
    assert_refused(/app.rtf.old exists and is not a capture/, "-o", "app.rtf", *TOUCH)
    assert_equal "notes", File.read(path("app.rtf.old"))
  end

  def test_force_keeps_no_earlier_capture_and_touches_no_other_file
    record!("--", RUBY, "-e", "1")
    [nil, "notes"].each do |notes|
      earlier = File.binread(path("app.rtf"))
      File.write(path("app.rtf.old"), notes) if notes
      assert_refused(/not found/, "--force", "-o", "app.rtf", "--", "no-such-program", status: 127)
      assert_equal earlier, File.binread(path("app.rtf"))
      refute_includes record!("--force", "--", RUBY, "-e", "1").err, ".old"
      refute_equal earlier, File.binread(path("app.rtf"))
      others = (Dir.children(@dir) - ["app.rtf"]).map { |name| File.binread(path(name)) }
      assert_equal [*notes], others
    end
  end

  def test_any_other_file_takes_force
    File.write(path("app.rtf"), "{\\rtf1 My thesis}")
    assert_refused(/app.rtf exists and is not a capture.*--force/, "-o", "app.rtf", *TOUCH)
    assert_equal "{\\rtf1 My thesis}", File.read(path("app.rtf"))
    assert_equal ["app.rtf"], Dir.children(@dir)
    record!("--force", "--", RUBY, "-e", "1")
    assert_complete
  end

  def test_the_name_takes_the_pid_and_the_time
    pid = record("-o", "%p-%t-100%%.rtf", "--", RUBY, "-e", "print $$").out
    assert_match(/\A#{pid}-\d{8}-\d{6}-100%\.rtf\z/, Dir.children(@dir).join)
  end

  def test_a_disk_that_fills_up_leaves_a_finished_capture_and_a_running_command
    need execute("unshare", "-m", "true").status.zero?, "mount namespaces"
    Dir.mkdir(path("small"))
    script = 'mount -t tmpfs -o size=24k none small && "$@"; status=$?; cp small/app.rtf .; exit $status'
    command = recorder("-o", "small/app.rtf", "-r", 2000, "--flush", "50ms", "--", *ruby("shares", "mixed"))
    result = execute("unshare", "-m", "sh", "-c", script, "sh", *command)
    assert_match(/no space left/, result.err)
    assert_equal 0, result.status
    assert_operator JSON.parse(result.out)["total"], :>, 4
    assert_complete
    assert_operator info["events"]["sample"], :>, 100
  end

  def test_a_limit_on_file_size_is_the_recorders_own_failure
    pid, = start(*ruby("states"))
    result = record("-o", "app.rtf", "-r", 2000, "--flush", "50ms", "--pid", pid, rlimit_fsize: 10_000)
    assert_equal 125, result.status
    assert_match(/no space left/, result.err)
    assert_complete
  end

  def test_a_reader_that_goes_away
    pid, = start(*ruby("states"))
    output, writer = IO.pipe
    recorder = background(*recorder("-o", "-", "--pid", pid), out: writer, err: path("recorder.log"))
    writer.close
    output.readpartial(100)
    output.close
    assert_equal 125, finish(recorder)
    assert_match(/can't write the capture: Broken pipe/, recorder_log)
  end

  private

  def assert_refused(message, *arguments, status: 125)
    result = record(*arguments)
    assert_match message, result.err
    assert_equal [status, ""], [result.status, result.out]
    refute_path_exists path("ran")
  end
end
