# frozen_string_literal: true

require "timeout"

# For a ToolTest: drives the viewer through tests/consumers/viewer.js, in one browser for all the tests.
module Viewing
  STATE_FIELDS = { "cpu" => "cpu_ns", "gc" => "gc_ns", "gvlWait" => "gvl_wait_ns", "blocked" => "blocked_ns",
                   "runnable" => "runnable_ns" }.freeze
  BOX_HEIGHT = 17

  def self.browser
    @browser ||= IO.popen(["node", File.expand_path("../consumers/viewer.js", __dir__)], "r+").tap do |pipe|
      Minitest.after_run { pipe.close }
    end
  end

  def setup
    super
    need File.directory?(File.join(ToolTest::ROOT, "node_modules")), "tests/consumers/install"
  end

  # SCREENSHOTS names a folder for each test's last screen.
  def teardown
    if screen && ENV["SCREENSHOTS"]
      step(:screenshot, File.join(ENV.fetch("SCREENSHOTS"), "#{name}.png"),
           errors: [//])
    end
    stop_server
  ensure
    super
  end

  attr_reader :screen

  # Takes a step, and returns what is then on the screen.
  def step(*action, errors: [])
    Viewing.browser.puts(JSON.generate(action))
    @screen = JSON.parse(Viewing.browser.gets)
    assert_nil screen["failure"]
    assert_empty(screen["errors"].reject { |error| errors.any? { |expected| error.match?(expected) } })
    assert_empty(screen["requests"].reject { |address| address.start_with?(@origin) })
    refute screen["injected"]
    screen
  end

  def look_until(what, **options)
    Timeout.timeout(120, Minitest::Assertion, "gave up waiting until #{what}") do
      step(:look, **options) until yield
    end
  end

  def open_file(*arguments)
    tool!("rt-convert", *arguments, "--to", "html", "-o", "page.html")
    step(:open, @origin = "file://#{path('page.html')}")
  end

  def open_served(*arguments)
    stop_server
    @server = IO.popen([program("rt-view"), *arguments], chdir: @dir, err: path("view.log"))
    address = Timeout.timeout(120) { @server.gets }.to_s[%r{http://\S+}]
    assert address, File.read(path("view.log"))
    @origin = address[%r{http://[^/]+/}]
    step(:open, address)
  end

  def stop_server
    return unless @server

    Process.kill("TERM", @server.pid)
    @server.close
    @server = nil
    refute_match(/Sanitizer|runtime error:/, File.read(path("view.log")))
  end

  # Yields with the capture open as a file, and again in rt-view.
  def in_both_viewers(*arguments)
    %i[open_file open_served].each do |opener|
      send(opener, *arguments)
      yield
    end
  end

  # The place on the timeline of a time, at a level of the first lane of a kind.
  def place(time, kind, level = 0)
    from, to = screen["window"]
    ["#plot", (time - from).fdiv(to - from), ".row[data-kind=#{kind}]", (level * BOX_HEIGHT) + 8]
  end

  def flame_place(share, level, pane = "#flame")
    ["#{pane} canvas", share, "#{pane} canvas", (level * BOX_HEIGHT) + 14]
  end

  def select_range(from, to)
    step(:drag, ["#axis", from, "#axis", 10], ["#axis", to, "#axis", 10])
  end

  # The options that select the range which the page says it added up.
  def shown_range
    ["--since", "#{screen['range'][0]}ns", "--until", "#{screen['range'][1]}ns"]
  end

  def columns(rows, *keys)
    rows.map { |row| row.values_at(*keys) }
  end

  def assert_table_agrees(*selection)
    step(:click, "#table .more") while screen["more"]
    expected = analyze("top", *selection, "-n", 0)
    costs = columns(expected["functions"], "name", "self", "total").reject { |row| row.last.zero? }
    assert_equal expected["total"], screen["scope"]["whole"], selection
    assert_equal costs.sort, columns(screen["table"], "name", "self", "total").sort, selection
  end

  def assert_summary_agrees(file, sampled: true)
    step(:click, "#threads .more") if screen["more"]
    threads = analyze("threads", file)["threads"]
    times = columns(threads, "tid", *STATE_FIELDS.values).reject { |row| row.drop(1).sum.zero? }
    shown = columns(screen["threads"], "tid", *STATE_FIELDS.keys).map { |row| row.map(&:to_i) }
    assert_equal times.sort, shown.sort
    sums = STATE_FIELDS.keys.zip(times.transpose.drop(1).map(&:sum)).to_h
    assert_equal sums.select { |_, sum| sampled || sum.positive? }, screen["time"].slice(*STATE_FIELDS.keys)
    hottest = analyze("top", file, "-n", 8)["functions"].map { |function| function["self"] } - [0]
    assert_equal hottest, columns(screen["hottest"], "self").flatten
  end
end
