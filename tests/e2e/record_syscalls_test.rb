# frozen_string_literal: true

require "etc"
require "native_tracing"

# --syscalls, beside strace. The programs call getpriority when they have done their work.
class RecordSyscallsTest < NativeTracingTest
  SOURCES = File.join(ROOT, "tests/programs/syscalls")
  FILE_CALLS = "openat,pwrite*,mkdir,execve,readlink,getpriority"

  def setup
    super
    need ROOT_USER, "root, for BPF"
  end

  def files_program
    [RUBY, "--disable-gems", File.join(SOURCES, "files.rb")]
  end

  def c_program(*arguments)
    [build(File.join(SOURCES, "calls.c"), "-fno-optimize-sibling-calls"), *arguments.map(&:to_s)]
  end

  def calls
    CaptureReader.read(path("app.rtf")).events(:syscall)
  end

  def profile
    folded("app.rtf", "--profile", "syscalls")
  end

  def wait_for_call(name)
    options = %w[app.rtf --to folded --profile syscalls -o -]
    wait_until("#{name} is in the capture") { tool("rt-convert", *options).out =~ /;#{name} \d+$/ }
  end

  def runtimes
    JSON.parse(tool("rt-analyze", "info", "app.rtf", "--json").out)["processes"].map { |row| row["runtime"] }
  rescue JSON::ParserError
    []
  end

  # Lets the program begin once the recorder knows it, and end once its work is in the file.
  def record_to_the_end(command, *options)
    input, feed = IO.pipe
    pid = start_recorder("--flush", "50ms", *options, "--", *command, in: input, out: File::NULL)
    wait_until("the program is known") { runtimes.any?(command.first == RUBY ? /ruby/ : "native") }
    feed.write("\n")
    wait_for_call("getpriority")
    feed.close
    assert_equal 0, finish(pid), recorder_log
  end

  # { [name, error] => count }, where a call that never returned has the error "?".
  def by_strace(command, names)
    options = ["-ff", "-qq", "-e", "signal=none", "-e", "trace=#{names}", "-o", "strace"]
    result = execute("strace", *options, *command, stdin_data: "\n")
    assert_equal 0, result.status, result.err
    pairs = Dir.glob(path("strace.*")).flat_map { |file| File.readlines(file) }.map do |line|
      name = line[/\A\w+/].sub(/syscall_(0x\h+)/) { "syscall_#{Integer(Regexp.last_match(1))}" }
      [name, line[/ = (?:-1|\?) (E\w+) \(.*\)$/, 1] || line[/ = (\?)$/, 1]]
    end
    tally(pairs)
  end

  def by_rtrace
    tally(calls.map { |call| [call[:name], call[:unfinished] ? "?" : call[:error].to_s[/.+/]] })
  end

  def tally(items)
    items.group_by(&:itself).transform_values(&:size)
  end

  def count_under(stacks, *names)
    stacks.sum { |stack, count| stack.last == names.last && (names - stack).empty? ? count : 0 }
  end

  def test_a_ruby_programs_calls_equal_straces_and_are_under_their_methods
    record_to_the_end(files_program, "--syscalls", FILE_CALLS, "--epoch", "20ms")
    assert_equal by_strace(files_program, FILE_CALLS.sub("*", "64")), by_rtrace
    stacks = profile
    assert_equal 1035, count_under(stacks, "Journal#append", "IO#pwrite", "pwrite64")
    assert_equal 500, count_under(stacks, "<main>", "Journal#rotate", "IO#pwrite", "pwrite64")
    assert_equal 30, count_under(stacks, "Object#in_thread", "pwrite64")
    assert_equal 5, count_under(stacks, "Object#in_child", "pwrite64")
    assert_equal 7, count_under(stacks, "Object#read_missing", "openat")
    assert_equal 3, count_under(stacks, "Object#remake_folder", "Dir.mkdir", "mkdir")
    assert_equal 1, count_under(stacks, "Kernel#system", "execve")

    writes = calls.select { |call| call.stack.any? { |frame| frame.name == "Journal#rotate" } }
    line = File.readlines(files_program.last).index { |text| text.include?('"header"') } + 1
    assert_equal [["header".size, line]], writes.map { |call| [call[:result], call.stack[-2].line] }.uniq
    assert_complete
  end

  def test_samples_and_calls_share_their_threads
    record_to_the_end(files_program, "--syscalls", "all")
    capture = CaptureReader.read(path("app.rtf"))
    pid = capture.processes.first.pid
    own = capture.events(:syscall, :sample).select { |event| event.thread.tid == pid }
    assert_equal %i[sample syscall], own.map(&:kind).uniq.sort
    assert_equal 1, own.map { |event| event.thread.key }.uniq.size
    assert_equal 3, capture.processes.map(&:pid).uniq.size
    assert_equal 3, capture.processes.size
    assert_includes capture.processes.map(&:command), "cat absent"
  end

  def test_all_calls_of_a_c_program_and_its_brief_children_equal_straces
    command = c_program("varied", 30_000)
    record_to_the_end(command, "--syscalls", "all")
    found = by_rtrace
    assert_equal by_strace(command, "all"), found
    assert_equal [1, 1], found.values_at(%w[chdir EACCES], %w[syscall_999 ENOSYS])
    stacks = profile
    assert_equal 20_000, count_under(stacks, "_start", "main", "alternate", "left", "getppid")
    assert_equal 10_000, count_under(stacks, "_start", "main", "alternate", "right", "getppid")
    assert_equal 21, info["processes"].size
    nap = calls.find { |call| call[:name] == "clock_nanosleep" }
    following = calls.find { |call| call[:name] == "getppid" }
    assert_operator nap[:duration], :>=, SECOND / 20
    assert_operator nap.time, :<=, following.time
  end

  def test_a_brief_native_program_keeps_its_stacks
    record!("--syscalls", "getppid", "--", "sh", "-c", "echo | #{c_program('plain', 3).join(' ')}")
    counts = %w[left right].map { |name| count_under(profile, "_start", "alternate", name, "getppid") }
    assert_equal [2, 1], counts
  end

  def test_similar_stacks_are_told_apart
    twins = [RUBY, "--disable-gems", File.join(SOURCES, "twins.rb")]
    record_to_the_end(twins, "--syscalls", "write,getpriority")
    # From 3.3, Ruby makes a write of its own as it exits.
    writes = calls.take_while { |call| call[:name] == "write" }
    writes.reject! { |call| call.stack.last.name == "[native]" }
    named, unnamed = writes.partition { |call| call.stack.none? { |frame| frame.name == "[unknown]" } }
    makers = { 1 => "Left#emit", 2 => "Right#emit", 3 => "Object#deep_left", 4 => "Object#deep_right" }
    named.each do |call|
      assert_includes call.stack.map(&:name), makers.fetch(call[:result]) { |size| "Object#made_#{size}" }
    end
    sizes = named.map { |call| call[:result] }
    assert_equal [50] * 4, tally(sizes).values_at(*makers.keys)
    assert_equal 200 + 300, writes.size
    assert_operator info["lost"].fetch("kernel_event_stack", 0), :>=, unnamed.size
  end

  def test_native_frames_are_added_on_request
    record_to_the_end(files_program, "--syscalls", "mkdir,getpriority", "--native-all")
    assert_equal 3, count_under(profile, "__libc_start_main", "Object#remake_folder", "mkdir")
  end

  def test_a_call_under_way_at_a_pause_is_not_given_a_later_result
    source = <<~RUBY
      require "rtrace"
      File.mkfifo("first")
      File.mkfifo("second")
      Rtrace.start
      opener = Thread.new { %w[first second].each { |name| File.open(name).close } }
      waits = -> { sleep 0.01 until Dir.glob("/proc/self/task/*/wchan").any? { |file| File.read(file) =~ /partner|fifo/ } }
      waits.call
      Rtrace.stop
      File.open("first", "w").close
      waits.call
      Rtrace.start
      File.open("second", "w").close
      opener.join
    RUBY
    record!("--paused", "--syscalls", "openat", "-r", 0, "--", *script(source))
    others = calls.reject { |call| call.thread.tid == call.thread.process.pid }
    assert_equal([true], others.map { |call| call[:unfinished] })
  end

  def test_nothing_of_another_process_is_in_the_file
    source = 'puts; $stdout.flush; def poke; File.exist?("."); end; loop { poke; sleep 0.001 }'
    target, = start(*script(source))
    start(*script(source))
    recorder = start_recorder("--pid", target, "--syscalls", "all", "--flush", "50ms")
    wait_for_call("newfstatat")
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    assert_equal([target], info["processes"].map { |process| process["pid"] })
    assert_equal [target], calls.map { |call| call.thread.tid }.uniq
    stats = calls.select { |call| call[:name] == "newfstatat" }
    assert_equal [%w[Object#poke File.exist?]], stats.map { |call| call.stack.last(2).map(&:name) }.uniq
  end

  def test_older_children_and_threads_are_recorded_from_the_first_moment
    pid, = start(*script(<<~RUBY))
      begun = -> { sleep 0.001 until File.exist?("app.rtf") }
      children = Array.new(4) { fork { begun.call; 100.times { Process.ppid } } }
      Thread.new { begun.call; Process.waitall; exec("sh", "-c", "echo | #{c_program('plain', 1000).join(' ')}") }
      puts
      sleep
    RUBY
    record!("--pid", pid, "--syscalls", "getppid")
    by_process = tally(calls.map { |call| call.thread.process.pid })
    by_process.delete(pid) # the shell asks too
    assert_equal [100, 100, 100, 100, 1000], by_process.values.sort
  end

  def test_a_library_at_anothers_address_has_its_own_name
    source = File.join(SOURCES, "plugins.c")
    words = %w[first other].flat_map { |name| [build(source, "-shared", "-fPIC", "-DNAME=#{name}"), name] }
    input, feed = IO.pipe
    pid = start_recorder("--flush", "20ms", "--syscalls", "getppid", "--", build(source), *words, in: input)
    [1, 2].each do |count|
      feed.write("+")
      wait_until("the call is named") { info["events"]["syscall"] == count }
      feed.write("-")
    end
    assert_equal 0, finish(pid)
    assert_equal([1, 1], %w[first other].map { |name| count_under(profile, name, "getppid") })
  end

  def test_counters_on_the_stack_do_not_make_it_new
    unoptimised = build(File.join(SOURCES, "calls.c"), "-O0")
    record!("--syscalls", "getppid", "--ring-size", "4M", "--", unoptimised, "plain", 30_000,
            stdin_data: "\n")
    assert_equal 30_000, count_under(profile, "main", "alternate", "getppid")
  end

  def test_an_exec_of_a_32_bit_program_succeeds_and_its_numbers_are_not_mistaken
    narrow = build(File.join(SOURCES, "narrow.c"), "-m32", "-nostdlib", "-static", "-Wl,-e,begin")
    need system(narrow), "a kernel that runs 32-bit programs"
    record!("--syscalls", "execve,lstat,write", "--", "env", narrow)
    assert_equal({ ["execve", nil] => 2 }, by_rtrace)
    record!("--syscalls", "all", "--", narrow)
    assert_equal({ ["execve", nil] => 1, %w[ia32_syscall_6 EBADF] => 1, %w[ia32_syscall_1 ?] => 1 },
                 by_rtrace)
  end

  def test_children_are_left_out_on_request
    record!("--syscalls", "openat", "--no-children", "--", *c_program("varied"), stdin_data: "\n")
    assert_equal 1, info["processes"].size
    refute_includes by_rtrace.keys, %w[openat ENOENT]
  end

  def test_a_call_that_is_under_way_at_the_end_is_unfinished
    input, feed = IO.pipe
    pid = background(*c_program("plain"), in: input, out: File::NULL)
    wait_until("it waits for input") { File.read("/proc/#{pid}/syscall").start_with?("0 0x0 ") }
    recorder = start_recorder("--pid", pid, "--syscalls", "read,getpriority", "--flush", "50ms")
    wait_for_samples
    feed.write("\n")
    wait_for_call("getpriority")
    wait_until("it waits again") { File.read("/proc/#{pid}/syscall").start_with?("0 0x0 ") }
    Process.kill("INT", recorder)
    assert_equal 0, finish(recorder)
    assert_equal({ ["getpriority", nil] => 1, %w[read ?] => 1 }, by_rtrace)
  end

  def test_what_overflows_the_ring_is_counted
    input, feed = IO.pipe
    output, writer = IO.pipe
    pid = background(*c_program("plain", 50_000), in: input, out: writer)
    recorder = start_recorder("--pid", pid, "--syscalls", "getppid", "--ring-size", "256K", "--flush", "50ms")
    wait_for_samples
    Process.kill("STOP", recorder)
    wait_until("the recorder has stopped") { File.read("/proc/#{recorder}/stat").include?(") T") }
    feed.write("\n")
    assert_equal "done\n", output.gets
    %w[INT CONT].each { |signal| Process.kill(signal, recorder) }
    assert_equal 0, finish(recorder)
    kept = info["events"]["syscall"]
    assert_includes 1000..5000, kept
    assert_equal 50_000 - kept, info["lost"]["kernel_ring_full"]
    assert_match(/lost \(kernel_ring_full\).*--ring-size/, recorder_log)
  end

  # By the ids that the kernel shows for the recorder's descriptors.
  def program_is_loaded?(id)
    syscall_bpf = 321
    get_next_id = 11
    attributes = [id - 1, 0, 0].pack("L3")
    quietly { syscall(syscall_bpf, get_next_id, [attributes].pack("p").unpack1("Q"), attributes.bytesize) }
    attributes.unpack("L2").last == id
  rescue Errno::ENOENT
    false
  end

  def quietly
    verbose = $VERBOSE
    $VERBOSE = nil
    yield
  ensure
    $VERBOSE = verbose
  end

  def test_nothing_stays_attached_after_the_recorder_is_killed
    input, feed = IO.pipe
    pid = background(*c_program("plain", 1000), in: input, out: File::NULL)
    recorder = start_recorder("--pid", pid, "--syscalls", "all", "--flush", "50ms")
    wait_for_samples
    ids = Dir.glob("/proc/#{recorder}/fdinfo/*").map do |file|
      File.read(file)[/^prog_id:\s+(\d+)/, 1]
    rescue Errno::ENOENT
      nil
    end
    ids = ids.compact.uniq.map(&:to_i)
    assert_operator ids.count { |id| program_is_loaded?(id) }, :>=, 5
    Process.kill("KILL", recorder)
    finish(recorder)
    wait_until("its programs are gone") { ids.none? { |id| program_is_loaded?(id) } }
    feed.write("\n")
    feed.close
    assert_equal 0, finish(pid)
  end

  def test_the_list_and_the_errors
    names = tool!("rt-record", "--syscalls", "list").out.split
    assert_empty File.read("/usr/include/x86_64-linux-gnu/asm/unistd_64.h").scan(/__NR_(\w+)/).flatten - names
    { %w[--syscalls opn] => /no system call is named 'opn'.*--syscalls list/,
      ["--syscalls", "read,"] => /no system call is named ''/,
      %w[--ring-size 1M] => /--ring-size is for --syscalls/,
      %w[--syscalls read --ring-size 3M] => /power of two/ }.each do |options, message|
      result = record("-o", "app.rtf", *options, "--", "touch", "ran")
      assert_equal 125, result.status
      assert_match message, result.err
    end
    refute_path_exists path("ran")
  end

  def test_an_ordinary_user_is_told_what_it_takes
    user = Etc.getpwnam("nobody")
    FileUtils.cp(program("rt-record"), @dir)
    File.chown(user.uid, user.gid, @dir)
    result = execute("setpriv", "--reuid=#{user.uid}", "--regid=#{user.gid}", "--clear-groups", "./rt-record",
                     "--syscalls", "read", "--", "true")
    assert_equal 125, result.status
    assert_match(/no permission.*takes root.*sudo/, result.err)
  end
end
