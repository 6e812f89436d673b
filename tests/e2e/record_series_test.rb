# frozen_string_literal: true

require "etc"
require "tracing"

# --rotate, --last and --repeat
class RecordSeriesTest < TracingTest
  def files
    Dir.glob("*.rtf", base: @dir).sort
  end

  def run_of(file)
    assert_predicate CaptureReader.read(path(file)), :complete?
    analyze("info", file)
  end

  def end_reason(file)
    CaptureReader.read(path(file)).events(:end).last[:reason]
  end

  def calls_in(*files)
    folded(*files, "--profile", "call-count").transform_keys { |stack| stack.join(";") }
  end

  def marks_in(file)
    CaptureReader.read(path(file)).events(:mark).map { |event| event[:name] }
  end

  # Starts a command that evaluates each line of its input, and returns the recorder's pid and a
  # way to have a line evaluated.
  def start_obeying(*options)
    input, lines = IO.pipe
    source = '$stdout.sync = true; puts "ready"; [eval($_), puts("done")] while gets'
    pid, _, output = start(*recorder("-o", "app.rtf", *options, "--", *ruby_with(source)),
                           in: input, err: path("recorder.log"))
    [pid, ->(line) { line ? lines.puts(line) || Timeout.timeout(60) { output.gets } : lines.close }]
  end

  def start_sleeper
    start(*script("puts 1; sleep")).first
  end

  def wait_for_files(count)
    wait_until("there are #{count} files") { files.size >= count }
  end

  def test_rotation_loses_no_event_and_each_file_stands_alone
    result = record!("--rotate", "100ms", "--trace", "calls", "--", *ruby_with(<<~RUBY))
      def leaf; end
      def outer(n); Rtrace.span("all") { n.times { 1000.times { leaf }; sleep 0.001 } }; end
      start = Process.clock_gettime(Process::CLOCK_MONOTONIC)
      outer(500)
      print Process.clock_gettime(Process::CLOCK_MONOTONIC) - start
    RUBY
    assert_operator files.size, :>=, 3
    assert_equal (1..files.size).map { |number| format("app-%06d.rtf", number) }, files
    files.each { |file| run_of(file) }
    alone = files.flat_map { |file| calls_in(file).to_a }.select { |stack, _| stack.end_with?("leaf") }
    assert_equal [1, 500_000], [alone.map(&:first).uniq.size, alone.sum(&:last)]
    assert_match(/Object#outer;.*Object#leaf/, alone.first.first)

    walls = files.sum { |file| analyze("top", file, "--profile", "wall")["total"] }
    File.binwrite(path("joined"), files.map { |file| File.binread(path(file)) }.join)
    assert_equal [1, true], run_of("joined").values_at("runs", "complete")
    assert_equal walls, analyze("top", "joined", "--profile", "wall")["total"]
    assert_equal calls_in("joined"), calls_in(*files)
    assert_in_delta Float(result.out), seconds_in(folded("joined", "--profile", "wall"), "Object#outer"), 0.1
    span = analyze("spans", "joined")["spans"].first
    assert_equal 1, span["count"]
    assert_in_delta Float(result.out), span["p50_ns"].fdiv(SECOND), 0.05
  end

  def test_a_missing_or_repeated_file_is_told
    record!("--rotate", "100ms", "--", RUBY, "-e", "sleep 0.5")
    first, second, third = files
    assert_empty tool!("rt-analyze", "top", first, second, third).err.lines.grep(/piece|overlap/)
    File.binwrite(path("gap"), File.binread(path(first)) + File.binread(path(third)))
    [[first, third], ["gap"]].each do |inputs|
      result = tool("rt-analyze", "verify", *inputs)
      assert_equal 1, result.status
      assert_match(/a piece of the recording is missing, from 0\.\d+ s/, result.out)
    end
    assert_match(/overlap or are out of order/, tool!("rt-analyze", "top", first, second, second).err)
  end

  def test_rotation_replaces_nothing_and_deletes_only_its_own
    File.write(path("app-000001.rtf"), "mine")
    pid, obey = start_obeying("--rotate", "1h", "--keep", 2, "--trace", "spans")
    %w[app-000003.rtf app-000004.rtf].each do |file|
      obey.call("Rtrace.mark(#{file.inspect})")
      Process.kill("USR1", pid)
      wait_until("#{file} exists") { files.include?(file) }
    end
    obey.call(nil)
    assert_equal 0, finish(pid)
    assert_equal %w[app-000001.rtf app-000003.rtf app-000004.rtf], files
    assert_equal "mine", File.read(path("app-000001.rtf"))
    assert_equal [["app-000004.rtf"], "SIGUSR1"], [marks_in("app-000003.rtf"), end_reason("app-000003.rtf")]
    assert_equal 0o600, File.stat(path("app-000004.rtf")).mode & 0o777
  end

  def test_numbers_go_on_from_the_highest
    %w[app-000007.rtf app-20240101.rtf app-000020.txt].each { |file| File.write(path(file), "mine") }
    %w[--rotate --last].each { |mode| record!(mode, "1h", "--", "true") }
    assert_equal %w[app-000007.rtf app-000008.rtf app-000009.rtf app-20240101.rtf], files
  end

  # strace holds the dump up just before it gets its name.
  def test_a_name_that_is_taken_during_a_dump_is_left_alone
    strace = ["strace", "-o", File::NULL, "-e", "ftruncate", "-e", "inject=ftruncate:delay_enter=1s"]
    source = <<~RUBY
      Process.kill(:INT, Process.ppid)
      1000.times { Dir[".rt-*"].any? ? break : sleep(0.01) }
      File.write("app.rtf", 1)
    RUBY
    command = recorder("-o", "app.rtf", "--last", 5, "-r", 0, "--", RUBY, "-e", source)
    assert_equal 0, execute({ "ASAN_OPTIONS" => "detect_leaks=0" }, *strace, *command).status
    assert_equal %w[1 SIGINT], [File.read(path("app.rtf")), end_reason("app-000002.rtf")]
  end

  def test_rotation_goes_on_in_the_same_file_if_it_must
    Dir.mkdir(path("out"))
    pid, obey = start_obeying("--rotate", "1h", "--trace", "spans", "-o", "out/app.rtf")
    File.rename(path("out"), path("moved"))
    Process.kill("USR1", pid)
    wait_until("it complains") { recorder_log.match?(/can't create.*the recording goes on in/) }
    obey.call("Rtrace.mark(:after)")
    obey.call(nil)
    assert_equal 0, finish(pid)
    assert run_of("moved/app-000001.rtf")["complete"]
    assert_equal ["after"], marks_in("moved/app-000001.rtf")
  end

  def test_later_files_are_made_with_the_rights_of_the_first
    need ROOT_USER, "root"
    user = Etc.getpwnam("nobody")
    File.chown(user.uid, user.gid, @dir)
    record!("--rotate", "100ms", "--", RUBY, "-e", "sleep 0.4")
    assert_operator files.size, :>=, 3
    sudo = ["env", "SUDO_UID=#{user.uid}", "SUDO_GID=#{user.gid}"]
    execute(*sudo, *recorder("-o", "users.rtf", "--last", 1, "--", RUBY, "-e", "1"))
    assert_equal user.uid, File.stat(path("users.rtf")).uid
  end

  def test_the_flight_recorder_writes_the_recent_past_on_a_signal_and_on_a_crash
    pid, obey = start_obeying("--last", "500ms", "--trace", "spans,retained")
    obey.call("def keep(n); Array.new(n) { Object.new }; end; $a = keep(300); Rtrace.mark(:old); sleep 1.5")
    obey.call("Rtrace.mark(:recent)")
    assert_empty Dir.children(@dir) - ["recorder.log"]
    Process.kill("USR1", pid)
    wait_for_files(1)
    obey.call("$b = keep(200); Rtrace.mark(:fatal); Process.kill(:KILL, $$)")
    assert_equal 137, finish(pid)

    assert_equal %w[app-000002.rtf app.rtf], files
    assert_equal [["recent"], "SIGUSR1"], [marks_in("app.rtf"), end_reason("app.rtf")]
    assert_includes 0.5..1.4, run_of("app.rtf")["duration_ns"].fdiv(SECOND)
    assert_operator seconds_in(folded("app.rtf", "--profile", "wall"), "<main>"), :>, 0.4
    assert_equal "fatal", marks_in("app-000002.rtf").last
    assert_match(/killed by signal 9/, tool!("rt-analyze", "info", "app-000002.rtf").out)
    kept = files.map do |file|
      analyze("top", file, "--profile", "retained", "--focus", "block in Object#keep")["total"]
    end
    assert_equal([500, 300], kept.map { |count| count / 10 * 10 })
  end

  def test_a_slow_span_is_dumped_whole_and_so_is_one_that_hangs
    pid, obey = start_obeying("--last", "2s", "--dump-slower-than", "400ms", "--trace", "spans")
    obey.call("Rtrace.span(:fast) { 1 }; sleep 0.1")
    assert_empty files
    obey.call("Rtrace.span(:slow) { sleep 0.45 }")
    wait_for_files(1)
    obey.call("Thread.new { Rtrace.span(:hung) { sleep } }")
    wait_for_files(2)
    Process.kill("TERM", pid)
    finish(pid)
    assert_equal(["slow span", "slow span", "SIGTERM"], files.rotate(-1).map { |file| end_reason(file) })
    slow = analyze("spans", "app.rtf")["spans"].find { |span| span["name"] == "slow" }
    assert_operator slow["p50_ns"], :>=, 0.45 * SECOND
    assert_match(/hung: .*1 unfinished/, tool!("rt-analyze", "spans", "app-000002.rtf").out)
  end

  def test_a_span_that_hung_is_dumped_again_when_it_ends
    pid, obey = start_obeying(*%w[--last 400ms --dump-slower-than 100ms --trace spans])
    obey.call('Rtrace.span(:stuck) { sleep 0.01 until File.exist?("app.rtf") }')
    wait_for_files(2)
    obey.call(nil)
    finish(pid)
    assert_equal "slow span", end_reason("app-000002.rtf")
    assert_equal [1, 0], analyze("spans", "app-000002.rtf")["spans"].first.values_at("count", "unfinished")
  end

  def test_the_flight_recorder_stays_within_its_size_and_says_so
    record!(*%w[--last 1h --last-size 64K --flush 20ms --trace spans --], *ruby_with(<<~RUBY))
      200.times { |n| Rtrace.log(Random.new(n).bytes(2000)); sleep 0.004 }
      Rtrace.mark(:last)
    RUBY
    assert_operator File.size(path("app.rtf")), :<, 200_000
    assert_equal ["last"], marks_in("app.rtf")
    assert_told(/less time than --last asked for/)
  end

  def test_warnings_from_before_a_dump_are_in_it
    need since?("3.0"), "Ractors"
    trace_source("spans", "Ractor.new { sleep }; sleep 1", "--last", "100ms")
    assert_told(/has Ractors/)
  end

  def test_one_of_two_processes_exits
    assert_dump_at_exit(*Array.new(2) { start_sleeper })
  end

  def test_the_process_that_remains_may_be_native
    assert_dump_at_exit(start_sleeper, background("sleep", "60"))
  end

  def assert_dump_at_exit(first, second)
    pid = background(*recorder("-o", "app.rtf", "--last", 5, "-p", first, "-p", second),
                     err: path("recorder.log"))
    wait_until("it records") { recorder_log.include?("kill -USR1 #{pid}") }
    Process.kill("USR1", pid)
    wait_for_files(1)
    Process.kill("KILL", first)
    wait_for_files(2)
    assert_equal "exit", end_reason("app-000002.rtf")
    Process.kill("INT", pid)
    assert_equal [0, 3], [finish(pid), files.size]
  end

  def test_dumps_into_a_pipe_repeat_nothing
    source = "Rtrace.mark(1); Process.kill(:USR1, Process.ppid); sleep 0.3; Rtrace.mark(2)"
    result = record("-o", "-", "--last", 60, "--trace", "spans", "--", *ruby_with(source), binmode: true)
    File.binwrite(path("app.rtf"), result.out)
    assert_equal [1, 2], [run_of("app.rtf")["runs"], marks_in("app.rtf").size]
    assert_match(/SIGUSR1: the last .* went to stdout/, result.err)
  end

  def test_repeat_gives_each_run_the_same_start
    command = [RUBY, "--disable-gems", "-e", <<~RUBY]
      def job; end
      job
      puts File.readlines("/proc/self/status").grep(/^(NoNewPrivs|SigIgn|SigBlk|CapEff)/)
      p Process.getrlimit(:NOFILE), Dir.children("/proc/self/fd").size
    RUBY
    result = record!("--repeat", 3, "--trace", "calls", "--", *command)
    assert_equal execute(*command).out * 3, result.out
    assert_equal [3, true, 3], [*run_of("app.rtf").values_at("runs", "complete"), totals["Object#job"]]
    assert_equal ["app.rtf"], Dir.children(@dir)
    piped = record("-o", "-", "--repeat", 2, "--", RUBY, "-e", "1", binmode: true).out
    assert_equal 2, JSON.parse(tool!("rt-analyze", "info", "-", "--json", stdin_data: piped).out)["runs"]
  end

  def test_repeat_stops_at_a_failure_or_a_signal
    result = record("-o", "app.rtf", "--repeat", 5, "--", "sh", "-c", "[ -e once ] && exit 7; : >once")
    assert_equal [7, 2], [result.status, run_of("app.rtf")["runs"]]
    assert_match(/stopped at run 2 of 5/, result.err)

    pid, = start_obeying("--repeat", 5, "--trace", "spans")
    Process.kill("TERM", pid)
    assert_equal [143, 1], [finish(pid), run_of("app.rtf")["runs"]]
  end

  def test_a_run_that_cannot_start_leaves_those_before_whole
    { "app.rtf" => 1, "-" => 2 }.each do |output, runs|
      File.write(path("once"), "#!/bin/sh\nrm once\n", perm: 0o755)
      result = record("-o", output, "--repeat", 3, "--", "./once", binmode: true)
      File.binwrite(path("app.rtf"), result.out) if output == "-"
      assert_equal [127, runs], [result.status, run_of("app.rtf")["runs"]]
    end
  end

  def test_repeat_on_a_running_process
    pid = start_sleeper
    record!("--repeat", 2, "-d", "200ms", "--pid", pid)
    assert_equal [2, [pid, pid]], [run_of("app.rtf")["runs"], info["processes"].map { |each| each["pid"] }]
  end

  def test_options_that_do_not_fit
    { %w[--last 1 --rotate 1] => /only one of/, %w[--dump-slower-than 1] => /add --last/,
      %w[--last 1 --dump-slower-than 1] => /add --trace spans/, %w[--keep 1] => /--rotate or --last/,
      %w[--rotate 1 -o -] => /--rotate is for files/, %w[--last 1 -o no/app.rtf] => /can't create/,
      %w[--rotate 1ms] => /at least 100ms/ }.each do |options, message|
      result = record(*options, "--", "touch", "ran")
      assert_equal [125, []], [result.status, Dir.children(@dir)]
      assert_match message, result.err
    end
  end
end
