# frozen_string_literal: true

require "recording"
require "shellwords"

# Children, wrappers and daemons go into one file.
class RecordTreeTest < RecordingTest
  def test_a_forked_child_is_recorded_under_its_own_pid_and_nothing_twice
    source = "def before; burn(0.3); end; def inside; burn(0.4); end; " \
             "before; puts Process.wait(fork { inside }), $$"
    child, parent = record!("--", *script(source)).out.split.map(&:to_i)
    assert_complete
    assert_equal([parent, child], info["processes"].map { |process| process["pid"] })
    assert_equal [0, 0], [seconds("Object#before", "--pid", child), seconds("Object#inside", "--pid", parent)]
    assert_in_delta 0.3, seconds("Object#before"), 0.06
    assert_in_delta 0.4, seconds("Object#inside"), 0.1
    assert_equal([child], analyze("threads", "app.rtf", "--pid", child)["threads"].map do |thread|
                            thread["tid"]
                          end)
  end

  # Loading them takes a tenth of a second or more. The clock can't start before the named pipe has a reader.
  def test_libcs_symbols_are_loaded_before_the_start_only_if_a_descendant_is_native
    need Dir.exist?("/usr/lib/debug/.build-id"), "libc6-dbg"
    input, feed = IO.pipe
    rubies, = start(*script("Process.wait(fork { puts; $stdin.read })"), in: input)
    pid = start_recorder("--pid", rubies)
    wait_for_samples
    refute holds_debug_file?(pid)

    mixed, = start(*script("Process.wait(fork { spawn('cat'); puts; Process.wait })"), in: input)
    File.mkfifo(path("unread"))
    pid = background(*recorder("-o", "unread", "--pid", mixed))
    wait_until("it has the symbols") { holds_debug_file?(pid) }
  ensure
    feed&.close
  end

  def test_the_cpu_time_of_children_too_brief_to_see_is_counted
    source = "def reaped; Process.times.to_a.last(2).sum; end; " \
             "Process.wait(fork { burn(0.5) }); long = reaped; " \
             "system('true') while reaped < long + 0.6; report(brief: reaped - long); sleep 0.6"
    brief = JSON.parse(record!("--", *script(source)).out)["brief"]
    assert_in_delta 0.5, seconds("Object#burn"), 0.1
    # Some of them are seen, and the last tenth of a second isn't told.
    assert_includes (brief / 4)..(brief + 0.1), info["lost"].fetch("short_processes") / 99.0
  end

  def test_a_child_that_is_missed_just_before_the_command_exits_is_counted
    source = "sleep 0.2; Process.kill('STOP', Process.ppid); Process.wait(fork { burn(0.4) }); " \
             "report(missed: Process.times.to_a.last(2).sum); $stdout.flush; " \
             "Process.kill('CONT', Process.ppid); exit!(0)"
    missed = JSON.parse(record!("--", *script(source)).out)["missed"]
    assert_equal 1, info["processes"].size
    assert_in_delta missed, info["lost"].fetch("short_processes", 0) / 99.0, 0.04
  end

  def test_a_child_that_is_seen_just_before_the_command_exits_is_not_counted_too
    record!("--", *script("Process.wait(fork { burn(0.5) }); exit!(0)"))
    assert_in_delta 0.5, seconds("Object#burn"), 0.1
    refute_includes info["lost"], "short_processes"
  end

  def test_the_c_librarys_symbols_are_loaded_for_a_rubys_first_native_child_and_kept
    need Dir.exist?("/usr/lib/debug/.build-id"), "libc6-dbg"
    source = "def links; Dir.glob('/proc/%d/fd/*' % Process.ppid); end; " \
             "def held?; links.any? { |fd| File.readlink(fd)['/usr/lib/debug'] rescue nil }; end; " \
             "sleep 0.2; before = held?; system('sleep 0.5'); sleep 0.3; report([before, held?])"
    assert_equal [false, true], JSON.parse(record!("--", *script(source)).out)
  end

  def test_a_shell_script_with_children_of_all_kinds
    first = script("def first; burn(0.3); end; first; system('sleep 0.1'); first").shelljoin
    last = script("def last; burn(0.3); end; last; exit 5").shelljoin
    result = record("-o", "app.rtf", "--", "sh", "-c", "sleep 0.1; #{first}; ls >/dev/null; exec #{last}")
    assert_equal 5, result.status
    refute_match(/warning/, result.err)
    rubies, others = info["processes"].partition { |process| process["runtime"].start_with?("ruby") }
    assert_equal 2, rubies.size
    assert_includes others.map { |process| process["command"] }, "sleep 0.1"
    assert_in_delta 0.6, seconds("Object#first"), 0.1
    assert_in_delta 0.3, seconds("Object#last"), 0.1
  end

  def test_exec_into_another_ruby_as_bundle_exec_does
    second = script("def second; burn(0.3); end; second")
    record!("--", *script("def first; burn(0.3); end; first; exec(*#{second.inspect})"))
    assert_equal 1, info["processes"].size
    %w[Object#first Object#second].each { |name| assert_in_delta 0.3, seconds(name), 0.1 }
  end

  def test_a_launched_daemon_is_recorded_until_it_exits
    record!("--", *script("def serve; burn(0.5); end; Process.daemon(true); serve"))
    assert_in_delta 0.5, seconds("Object#serve"), 0.1
  end

  # Without BPF, nothing shows whose daemon it was.
  if BACKEND == "bpf"
    def test_a_daemon_that_a_running_wrapper_starts
      daemon = script("def serve; burn(0.5); end; serve; File.write('done', '')").shelljoin
      first = script("puts; sleep 0.01 until File.exist?('done')").shelljoin
      wrapper, = start("sh", "-c", "#{first} & until [ -e go ]; do sleep 0.1; done; (#{daemon} &); wait")
      recorder = start_recorder("--pid", wrapper)
      wait_for_samples
      File.write(path("go"), "")
      assert_equal 0, finish(recorder)
      assert_in_delta 0.5, seconds("Object#serve"), 0.1
    end

    def test_a_running_process_that_becomes_a_daemon
      source = "def serve; burn(0.5); end; " \
               "puts; sleep 0.01 until File.exist?('go'); Process.daemon(true); serve"
      recorder = start_recorder("--pid", start(*script(source)).first)
      wait_for_samples
      File.write(path("go"), "")
      assert_equal 0, finish(recorder)
      assert_in_delta 0.5, seconds("Object#serve"), 0.1
    end
  end

  def test_a_leftover_that_is_not_ruby_does_not_hold_the_recording_open
    leftover = Integer(record!("--",
                               *script("puts spawn('sleep', '100', out: File::NULL, err: File::NULL)")).out)
    assert_equal 1, Process.kill("KILL", leftover)
    assert_complete
  end

  def test_a_killed_worker_and_its_replacement
    source = "def work; sleep 20; end; " \
             "2.times { puts fork { work } }; Process.wait; puts fork { work }; sleep"
    master, first, output = start(*script(source), pgroup: true)
    workers = [first, output.gets].map(&:to_i)
    recorder = start_recorder("--pid", master)
    wait_for_samples
    Process.kill("KILL", workers[0])
    workers << Integer(output.gets)
    wait_until("the replacement is recorded") do
      info["processes"].size == 4 && wall("Object#work", workers[2]) > 0.2
    end
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    assert_equal [master, *workers].sort, info["processes"].map { |process| process["pid"] }.sort
    assert_operator wall("Object#work", workers[1]), :>, wall("Object#work", workers[0])
    assert_operator wall("Object#work", workers[0]), :>, 0.5
  ensure
    Process.kill("KILL", -master) if master
  end

  def test_no_children
    record!("--no-children", "--", *script("Process.wait(fork { burn(0.3) })"))
    assert_equal [1, 0], [info["processes"].size, seconds("Object#burn")]
  end

  def test_several_pids_and_a_wrappers_pid
    plain, = start(*script("puts; def plain; sleep; end; plain"))
    inner = script("puts $$; def wrapped; sleep 20; end; wrapped").shelljoin
    wrapper, wrapped, = start("sh", "-c", "#{inner}; true", err: File::NULL)
    bystander, = start(*script("puts; sleep"))
    record!("--pid", plain, "--pid", wrapper, "-d", 0.5)
    Process.kill("KILL", wrapped.to_i)
    pids = info["processes"].map { |process| process["pid"] }
    assert_equal [plain, wrapper, wrapped.to_i].sort, pids.sort
    refute_includes pids, bystander
    assert_in_delta wall("Object#plain", plain), wall("Object#wrapped", wrapped.to_i), 0.05
    assert_operator wall("Object#plain", plain), :>, 0.4
  end

  private

  def holds_debug_file?(pid)
    execute("find", "/proc/#{pid}/fd", "-lname", "/usr/lib/debug/*").out.include?("/fd/")
  end

  def seconds(name, *selection)
    seconds_in(folded("app.rtf", *selection), name)
  end

  def wall(name, pid)
    seconds(name, "--profile", "wall", "--pid", pid)
  end
end
