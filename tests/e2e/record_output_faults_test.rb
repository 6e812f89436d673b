# frozen_string_literal: true

require "mishaps"

# Outputs that fill up, close or crawl. With RT_THOROUGH=1, in every mode and at many sizes of disk.
class RecordOutputFaultsTest < MishapTest
  PAGE = 4096
  SET_PIPE_SIZE = 1031
  # Enough to fill a small disk in a moment.
  WORDY = %w[--flush 5ms --epoch 5ms].freeze
  STREAMING = MODES.reject { |name, _| name == :rotate }.freeze

  test_each_mode(:a_full_disk, quick: %i[launched_tracing last rotate]) do |mode|
    (THOROUGH ? [1, 2, 3, 5, 8, 13] : [5]).each do |pages|
      on_a_disk_of(pages) do |disk|
        outcome = record_steady(mode, "-o", "#{disk}/app.rtf", *WORDY, "-d", 50) do |recorder|
          wait_until("the disk is full") do
            Process.kill("USR1", recorder) if mode == MODES[:last] && recorder_log.include?("kill -USR1")
            recorder_log.match?(/no space left/i)
          end
          Process.kill("INT", recorder) if mode == MODES[:last]
        end
        assert_failed_alone outcome, mode
        Dir.glob("#{disk}/app*").each { |capture| assert_readable_or_said(capture, outcome) }
        assert_no_litter disk
        outcome.messages.scan(%r{#{disk}/app\S*\.rtf(?= is| \(|$)}) { |named| assert_path_exists named }
      end
    end
  end

  test_each_mode(:a_pipe_that_closes, quick: %i[launched_tracing], modes: STREAMING) do |mode|
    read_pipe(3 * PAGE)
    outcome = record_steady(mode, "-o", "pipe", *WORDY, "-d", 50) do |recorder|
      wait_until("the reader has gone") do
        Process.kill("USR1", recorder) if mode == MODES[:last] && recorder_log.include?("kill -USR1")
        recorder_log.include?("Broken pipe")
      end
      Process.kill("INT", recorder) if mode == MODES[:last]
    end
    assert_failed_alone outcome, mode
    @reader.join
    assert_operator analyze("info", "app.rtf")["duration_ns"], :>, 0
  end

  test_each_mode(:a_slow_reader, quick: %i[launched_tracing], modes: STREAMING) do |mode|
    read_pipe(nil, pause: 0.03)
    outcome = record_steady(mode, "-o", "pipe", *WORDY, "-d", "300ms")
    assert_unharmed outcome
    assert_equal 0, outcome.status, outcome.messages
    @reader.join
    assert assert_readable(path("app.rtf"))
  end

  # The dump takes longer than the recorder would wait for a reader that had stopped.
  test_each_mode(:a_steady_reader_after_a_signal, modes: MODES.slice(:last)) do |mode|
    read_pipe(nil, pause: 0.4)
    outcome = record_steady(mode, "-o", "pipe", *WORDY) do |recorder|
      wait_until("it records") { recorder_log.include?("kill -USR1") }
      sleep 2
      Process.kill("INT", recorder)
    end
    assert_equal 0, outcome.status, outcome.messages
    @reader.join
    assert_operator File.size(path("app.rtf")), :>, 9 * PAGE
    assert assert_readable(path("app.rtf"))
  end

  def test_messages_stay_out_of_the_capture_if_stderr_is_closed
    # The second run is handed the file, and warns that it has nothing to trace.
    command = recorder("-r", 0, "--repeat", 2, "--trace", "calls", "-o", "app.rtf", "--",
                       "sh", "-c", "test ! -e /proc/self/fd/2")
    assert_equal 0, execute("sh", "-c", '"$@" <&- >&- 2>&-', "sh", *command).status
    assert_complete
    refute_includes File.binread(path("app.rtf")), "rt-record: "
  end

  def test_what_is_printed_meets_a_full_disk
    pid, = start(*script("puts; sleep"))
    [["--help"], ["--version"], ["--check"], ["--snapshot", "--pid", pid]].each do |arguments|
      result = execute("sh", "-c", '"$@" >/dev/full', "sh", *recorder(*arguments))
      assert_equal 125, result.status, arguments.first
      assert_match(/No space left/, result.err)
    end
  end

  private

  # A tmpfs in a mount namespace of its own, which is reached through the process that holds it. That has no
  # capabilities, or the recorder couldn't look through it once it has dropped its own.
  def on_a_disk_of(pages)
    need execute("unshare", "-m", "true").status.zero?, "mount namespaces"
    FileUtils.mkdir_p(path("small"))
    script = "mount -t tmpfs -o size=#{pages * PAGE} none small && cd small && exec \"$@\""
    idle = ["setpriv", "--bounding-set=-all", "--inh-caps=-all", "sh", "-c", "echo; exec sleep 600"]
    holder, = start("unshare", "-m", "sh", "-c", script, "sh", *idle)
    yield "/proc/#{holder}/cwd"
    Process.kill("KILL", holder)
    finish(holder)
  end

  # Copies the named pipe to app.rtf, a page at a time, and closes it after `limit` bytes.
  def read_pipe(limit, pause: 0)
    File.mkfifo(path("pipe"))
    @reader = Thread.new do
      File.open(path("pipe"), "rb") do |pipe|
        File.open(path("app.rtf"), "wb") do |copy|
          make_small(pipe)
          sleep pause while !(limit && copy.pos >= limit) && copy.write(pipe.read(PAGE)).positive?
        end
      end
    end
  end

  def make_small(pipe)
    pipe.fcntl(SET_PIPE_SIZE, PAGE)
  rescue Errno::EBUSY
    nil
  end

  def assert_failed_alone(outcome, mode)
    never_ran = mode.launches && outcome.target_output.empty?
    assert_unharmed outcome unless never_ran
    assert_equal(mode.launches && !never_ran ? 0 : 125, outcome.status, outcome.messages)
  end

  def assert_readable_or_said(capture, outcome)
    assert_includes outcome.messages, "#{capture} is unfinished" unless assert_readable(capture)
  end
end
