# frozen_string_literal: true

# Measures rt-view on real call traces.
#   RT_EVENTS   how many the large captures have (default 50,000,000)

require "net/http"
require_relative "common"

EVENTS = Integer(ENV.fetch("RT_EVENTS", 50_000_000))
RECORD = ["#{BIN}/rt-record", "-q", "--force", "--trace", "calls,c-calls"].freeze
BEACONS = 40
# Calls without pause, but for a method with a new name now and then, whose time it prints.
LIVE_PROGRAM = <<~RUBY
  $stdout.sync = true
  def fib(number) = number < 2 ? number : fib(number - 1) + fib(number - 2)
  #{BEACONS}.times { |index| eval("def beacon\#{index} = sleep(0.02)") }
  fib(20) until $stdin.wait_readable(0)
  #{BEACONS}.times do |index|
    pause = Time.now + 0.1 + rand(0.0..0.1)
    fib(20) until Time.now > pause
    puts Time.now.to_f
    send("beacon\#{index}")
  end
  $stdin.read
RUBY

def now
  Process.clock_gettime(Process::CLOCK_REALTIME)
end

# A running rt-view.
class View
  attr_reader :address

  def self.open(file)
    yield view = new(file)
  ensure
    view&.close
  end

  def initialize(file)
    @io = IO.popen(["#{BIN}/rt-view", file])
    @address = URI(@io.gets&.chomp || abort("rt-view can't show #{file}"))
    @http = Net::HTTP.start(@address.host, @address.port, nil)
  end

  def get(question, **query)
    @http.get("#{@address.path}#{question}?#{URI.encode_www_form(query)}").tap(&:value).body
  end

  # The end of the timeline, and the lanes' ids.
  def extent
    JSON.parse(get("overview")).then { |answer| [answer["overview"]["end"], answer["laneIds"].join(",")] }
  end

  def detail(from, to, ids)
    get("detail", begin: from, end: to, pixels: 1400, ids: ids)
  end

  def megabytes
    Integer(File.read("/proc/#{@io.pid}/status")[/VmHWM:\s*(\d+)/, 1]) / 1000.0
  end

  def index_bytes
    Dir["/proc/#{@io.pid}/fd/*"].sum { |fd| File.readlink(fd).end_with?("(deleted)") ? File.size(fd) : 0 }
  end

  def close
    @http.finish
    Process.kill("TERM", @io.pid)
    @io.close
  end
end

def browse(line)
  BROWSER.puts(line)
  JSON.parse(BROWSER.gets)
end

def events_in(file)
  JSON.parse(`#{BIN}/rt-analyze info #{file} --json 2>/dev/null`)["events"].values_at("call", "return").sum
end

def record_rdoc(file, events)
  job = Job.new(*RECORD, "-o", file, "--flush", "100ms", "--", RbConfig.ruby)
  loop do
    job.run("batch")
    break if events_in(file) >= events
  end
  job.close
end

def within(what, seconds, target, peer = nil)
  ours, theirs, most = [seconds, peer, target].map { |time| time && "#{(time * 1000).round} ms" }
  row what, ours, theirs, peer && (seconds / peer).round(2), most, seconds <= target
end

# From starting rt-view; the median of three.
def measure_opening(name, file, peer = nil)
  rounds = Array.new(3) do
    start = now
    View.open(file) { |view| browse(view.address).map { |time| time - start } }
  end
  within "#{name}: until the summary is drawn", median(rounds.map(&:first)), 3
  within "#{name}: and then the timeline#{', beside `uftrace report`' if peer}", median(rounds.map(&:last)),
         3, peer
end

# Every width from the whole capture down to a microsecond, by halves, at ten places each.
def zoom_times(view)
  length, ids = view.extent
  random = Random.new(1)
  widths = (0..Math.log2(length / 1000)).flat_map { |power| [length >> power] * 10 }
  widths.shuffle(random: random).map do |width|
    from = random.rand(length - width + 1)
    seconds_of { view.detail(from, from + width, ids) }
  end
end

# Returns its memory.
def measure_zooms(name, file)
  View.open(file) do |view|
    times = zoom_times(view)
    within "#{name}: a zoom, median of #{times.size}", median(times), 0.1
    within "#{name}: a zoom, worst", times.max, 0.1
    size = view.index_bytes.fdiv(events_in(file))
    figure "#{name}: index on disk, bytes an event", size.round(1)
    view.megabytes
  end
end

def measure_ruby
  { "small.rtf" => EVENTS / 5, "large.rtf" => EVENTS }.each { |file, events| record_rdoc(file, events) }
  name = "RDoc, #{events_in('large.rtf') / 1_000_000} million events"
  measure_opening(name, "large.rtf")
  large = measure_zooms(name, "large.rtf")
  small = View.open("small.rtf") { |view| zoom_times(view) && view.megabytes }
  row "#{name}: memory, beside a fifth as many", "#{large.round} MB", "#{small.round} MB",
      (large / small).round(2), 1.5, large <= 1.5 * small
end

def measure_native
  source = "#{ROOT}/tests/programs/native_trace/fib.c"
  system("cc", "-O2", "-g", "-finstrument-functions", source, "-o", "fib", exception: true)
  number = (34 + Math.log(EVENTS / 3.7e7, 1.618)).ceil.to_s
  quiet = { out: File::NULL, exception: true }
  system("#{BIN}/rt-record", "-q", "-o", "fib.rtf", "--trace", "calls", "--", "./fib", number, **quiet)
  system("uftrace", "record", "--no-libcall", "--no-event", "./fib", number, **quiet)
  peer = seconds_of { system("uftrace", "report", **quiet) }
  FileUtils.rm_rf("uftrace.data")
  name = "C, fib(#{number}), #{events_in('fib.rtf') / 1_000_000} million events"
  measure_opening(name, "fib.rtf", peer)
  measure_zooms(name, "fib.rtf")
end

# Asks as the page does, but more often.
def poll_beacons(view)
  seen = {}
  until seen.key?("Object#beacon#{BEACONS - 1}")
    length, ids = view.extent
    view.detail([length - 5_000_000_000, 0].max, length, ids).scan(/Object#beacon\d+/) do |name|
      seen[name] ||= now
    end
    sleep 0.02
  end
  seen
end

# The block gets the view, what starts the beacons, and a thread that ends with them.
# It returns when each showed.
def measure_live(what)
  FileUtils.rm_f("live.rtf")
  ruby = [RbConfig.ruby, "-rio/wait", "-e", LIVE_PROGRAM]
  IO.popen([*RECORD, "-o", "live.rtf", "--flush", "100ms", "--", *ruby], "r+") do |program|
    sleep 3
    reader = Thread.new { Array.new(BEACONS) { Float(program.gets) } }
    seen = View.open("live.rtf") { |view| yield view, -> { program.puts }, reader }
    delays = reader.value.each_with_index.map { |time, index| seen.fetch("Object#beacon#{index}") - time }
    within "Live, busy with fib: from a call to #{what}, median of #{BEACONS}", median(delays), 0.5
    within "Live, busy with fib: from a call to #{what}, worst", delays.max, 0.5
  end
end

system("#{ROOT}/tests/consumers/install", exception: true) unless File.directory?("#{ROOT}/node_modules")
BROWSER = IO.popen(["node", File.join(__dir__, "viewer.js")], "r+")
BROWSER.gets or abort "Chromium didn't start; scripts/packages install test"
benchmark "`rt-view`" do
  measure_ruby
  measure_native
  measure_live("rt-view's answer") do |view, start|
    start.call
    poll_beacons(view)
  end
  measure_live("the page") do |view, start, reader|
    browse(view.address)
    start.call
    reader.join
    sleep 3
    browse("Object#beacon")
  end
end
BROWSER.close
