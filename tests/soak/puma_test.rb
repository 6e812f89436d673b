# frozen_string_literal: true

require "fiddle"
require "puma_cluster"
require "recording"
require "socket"
require_relative "descriptors"
require_relative "footprint"

# Recordings that are left running. Each test has a puma cluster of its own under the same paced load, and all
# run side by side for SOAK_MINUTES. One cluster isn't recorded, and shows how a server grows by itself.
# A recorder's caches take two minutes to fill, which a run of a few minutes may take for a leak.
class PumaSoakTest < RecordingTest
  include PumaCluster

  SECONDS = Float(ENV.fetch("SOAK_MINUTES", 30)) * 60
  ROUND = 1
  # In rounds.
  EVERY = { child: 4, measure: 3, compact: 20, replace: 20, dump: 60 }.freeze
  MEBIBYTE = 1 << 20
  ROTATION = 20
  RECORDER_SLACK = { memory: MEBIBYTE, bpf_memory: 16_384, mappings: 4, bpf_objects: 0 }.freeze
  # A leak raises memory by a few pages at a time.
  SMALLEST_LOAD = 128 << 10
  # Ruby's heap and its cache of threads grow in steps, which two servers don't take together.
  SERVER_SLACK = { memory: 8 * MEBIBYTE, descriptors: 0, mappings: 24 }.freeze
  # bpf(2) on x86-64, and its commands that open an object by id.
  BPF_SYSCALL = 321
  BPF_OPEN = { "prog" => 13, "map" => 14, "link" => 30 }.freeze
  SYSCALL = Fiddle::Function.new(Fiddle::Handle::DEFAULT["syscall"],
                                 %i[long long voidp long], :long)
  UNRECORDED = Queue.new

  Minitest.parallel_executor = Minitest::Parallel::Executor.new(8)
  parallelize_me!

  def test_unrecorded
    start_server
    run_load
    report
    stop_server
  ensure
    8.times { UNRECORDED << @footprints }
  end

  def test_sampling_into_one_file
    soak
    # Pids wrap around, so two workers may have had the same.
    recorded = info["processes"].map { |process| process["pid"] }.tally
    assert_empty(@workers.tally.select { |pid, count| recorded.fetch(pid, 0) < count })
    late = folded("app.rtf", "--pid", @workers.first, "--since", SECONDS * 0.75)
    assert_operator seconds_in(late, "GC.compact"), :>, 0
  end

  def test_sampling_native_frames_with_ptrace_and_rotation
    soak "--backend", "ptrace", "--native", "--rotate", ROTATION
    assert_operator captures.size, :>=, SECONDS / ROTATION
    tool!("rt-analyze", "verify", *captures)
  end

  def test_tracing_with_rotation
    soak "--trace", "gc,gvl,alloc,spans", "--alloc-every", 10, "--rotate", ROTATION
    spans = analyze("spans", *captures)["spans"].to_h { |span| span.values_at("name", "count") }
    assert_equal @requests["squares"], spans["GET /squares"]
  end

  def test_flight_recorder_of_calls_and_system_calls
    need ROOT_USER, "root, for --syscalls"
    soak("--trace", "calls,raise,retained", "--syscalls", "all", "--last", "15s", "--keep", 3) do |round|
      Process.kill("USR1", @recorder) if due?(:dump, round)
    end
    assert_equal [3, recorder_log.scan("SIGUSR1:").size + 1].min, captures.size
    events = analyze("info", captures.last)["events"]
    %w[sample call syscall].each { |kind| assert_operator events[kind], :>, 0, kind }
  end

  private

  def soak(*options, &each_round)
    start_server
    @recorder = background(*recorder("-o", "app.rtf", "--pid", @master, *options), err: path("recorder.log"))
    wait_until("the recording has begun") { captures.any? || recorder_log.include?("kill -USR1") }
    @began = Time.now
    # A worker loads the agent when it next wakes.
    4.times { sleep(ROUND) && Array.new(4) { Thread.new { get("stock") } }.each(&:join) }
    footprint = @footprints[:recorder] = Footprint.new(@recorder)
    @descriptors = Descriptors.new(@recorder)
    run_load(&each_round)
    bpf_ids = footprint.bpf_ids
    Process.kill("INT", @recorder)
    assert_equal 0, finish(@recorder), recorder_log
    report

    growth = RECORDER_SLACK.keys.to_h { |what| [what, footprint.growth(what)] }
    unless options.include?("--last")
      growth[:memory] -= loaded_for_new_code(footprint, options.include?("--native"))
    end
    grown = growth.select { |what, amount| amount > RECORDER_SLACK[what] }
    assert_empty grown, "these have grown in the recorder"
    assert_empty @descriptors.growth, "the recorder has more of these open"
    wait_until("the recorder's BPF objects are gone") { bpf_ids.none? { |kind, id| bpf_object?(kind, id) } }
    assert_server_grew_as_if_unrecorded
    stop_server
    captures.each { |capture| tool!("rt-analyze", "verify", capture) }
    assert_empty Dir.glob(path(".rt-record-*"))
  end

  # A library's symbols, or the DWARF of one of its source files, are loaded when a stack first enters it,
  # however late that is. So a step in memory doesn't count if the samples of that time have such a new file.
  # With --native, nor does one more, since a stack that is unwound need not be shown in full.
  def loaded_for_new_code(footprint, is_native)
    steps = footprint.rises.select { |_, bytes| bytes >= SMALLEST_LOAD }
    explained, others = steps.partition do |time, bytes|
      files = native_files_until(time - @began + 10) - native_files_until(time - @began - 20)
      puts "  #{name}: #{bytes / 1024} KiB more, with the first samples in #{files}"
      files.any?
    end
    explained.sum(&:last) + others.map(&:last).max(is_native ? 1 : 0).sum
  end

  def native_files_until(seconds)
    top = analyze("top", *captures, "-n", 0, "--profile", "wall", "--until", [seconds.round, 5].max)
    top["functions"].map { |function| function["file"].to_s }.uniq.grep(/\.(so[.\d]*|[chS])\z/)
  end

  def captures
    Dir.glob(path("app*.rtf")).sort_by { |file| file[/-(\d+)\.rtf\z/, 1].to_i }
  end

  def start_server
    start_puma(File.join(__dir__, "puma.rb"))
    @workers = booted_workers(2)
    @footprints = { master: Footprint.new(@master), worker: Footprint.new(@workers.first) }
    @requests = Hash.new(0)
    @descriptors = nil
  end

  def stop_server
    ask("squares", 10)
    assert_equal @workers, booted_workers(2), "a worker has died unasked"
    Process.kill("INT", @master)
    assert_equal 0, finish(@master)
    refute_match(/\[BUG\]|error/i, File.read(path("puma.log")))
  end

  def due?(what, round)
    (round % EVERY.fetch(what)).zero?
  end

  # The first worker stays throughout, and the other is replaced again and again.
  def run_load
    random = Random.new(1)
    deadline = now + SECONDS
    (1..).each do |round|
      break if (began = now) > deadline

      requests = [["ping"], ["stock"], ["squares", random.rand(1..2000)]]
      requests << ["shipping"] if due?(:child, round)
      requests.map { |request| Thread.new { ask(*request) } }.each(&:join)
      4.times { ask("compact") == @workers.first && break } if due?(:compact, round)
      measure if due?(:measure, round)
      replace_worker(random.rand(2).zero? ? "TERM" : "KILL") if due?(:replace, round)
      yield round if block_given?
      sleep [began + ROUND - now, 0].max
    end
  end

  def measure
    @footprints.each_value(&:measure)
    @descriptors&.measure([@master, @workers.first, @workers.last])
  end

  def replace_worker(signal)
    Process.kill(signal, @workers.last)
    booted = booted_workers(@workers.size + 1)
    assert_equal @workers, booted[0..-2], "a worker has died unasked"
    @workers = booted
  end

  # Returns the pid of the worker that answered.
  def ask(action, count = nil)
    pid, value = get([action, *count].join("?")).split.map { |word| Integer(word) }
    assert_includes [@workers.first, @workers.last], pid
    assert_equal count * (count + 1) * ((2 * count) + 1) / 6, value if count
    @requests[action] += 1 if @recorder && @children.include?(@recorder)
    pid
  end

  def get(target)
    response = Timeout.timeout(60) do
      TCPSocket.open("127.0.0.1", @port) do |socket|
        socket.write("GET /#{target} HTTP/1.0\r\n\r\n") && socket.read
      end
    end
    assert_match %r{\AHTTP/1\.\d 200 }, response
    response.partition("\r\n\r\n").last
  end

  def assert_server_grew_as_if_unrecorded
    unrecorded = Timeout.timeout(SECONDS) { UNRECORDED.pop }
    %i[master worker].product(SERVER_SLACK.to_a) do |role, (what, slack)|
      assert_operator @footprints[role].growth(what), :<=, [unrecorded[role].growth(what), 0].max + slack,
                      "the #{role}'s #{what}"
    end
  end

  def bpf_object?(kind, id)
    attributes = [Integer(id), 0, 0].pack("L3")
    fd = SYSCALL.call(BPF_SYSCALL, BPF_OPEN.fetch(kind), attributes, attributes.size)
    assert_equal Errno::ENOENT::Errno, Fiddle.last_error if fd.negative?
    IO.for_fd(fd).close unless fd.negative?
    !fd.negative?
  end

  def report
    lines = @footprints.map { |role, footprint| "  #{role.to_s.ljust(9)} #{footprint}" }
    puts ["\n#{name}: #{@workers.size} workers", *lines,
          *recorder_log.gsub(/^/, "  ").lines.last(12).map(&:chomp)].join("\n")
  end
end
