# frozen_string_literal: true

require "net/http"
require "timeout"

# For a ToolTest: starts rt-view, and asks it what its page would.
module Serving
  Box = Struct.new(:name, :from, :to, :depth, :number, :text, :value) do
    def length
      to - from
    end
  end

  def teardown
    stop_view
    super
  end

  def start_view(*arguments, env: {})
    stop_view
    @view = IO.popen(env, [program("rt-view"), *arguments.map(&:to_s)], chdir: @dir, err: path("view.log"))
    @address = URI(Timeout.timeout(120) { @view.gets }&.chomp || flunk(view_log))
  end

  def stop_view(signal = "TERM")
    return unless @view

    Process.kill(signal, @view.pid)
    @view.close
    @view = nil
    assert_equal 0, Process.last_status.exitstatus, view_log
  end

  def view_log
    File.read(path("view.log"))
  end

  # No proxy, whatever the environment says.
  def request(target, headers = {}, method = "GET")
    Net::HTTP.start(@address.host, @address.port, nil, read_timeout: 120) do |http|
      http.send_request(method, target, nil, headers)
    end
  end

  def ask(question, **query)
    response = request("#{@address.path}#{question}?#{URI.encode_www_form(query)}")
    assert_equal "200", response.code, response.body
    JSON.parse(response.body)
  end

  # Each lane and thread gets its "id".
  def overview
    answer = ask("overview")
    answer["overview"].tap do |facts|
      facts["lanes"].zip(answer["laneIds"]) { |lane, id| lane["id"] = id }
      facts["threads"].zip(answer["threadIds"]) { |thread, id| thread["id"] = id }
    end
  end

  def lanes(kind)
    overview["lanes"].select { |lane| lane["kind"] == kind }
  end

  # `lane` is one of the overview's, or a kind for the first of that. A recording may as yet end at 0.
  def boxes(lane, from = 0, to = [overview["end"], 1].max, pixels: 10_000)
    lane = lanes(lane).first or return [] if lane.is_a?(String)

    parts = ask("detail", begin: from, end: to, pixels: pixels, ids: lane["id"])["parts"]
    part = parts.find { |candidate| candidate["lanes"].any? }
    functions, *columns = part["lanes"][0].values_at(*%w[function begin end depth count text value])
    functions.each_with_index.map do |function, index|
      Box.new(part["functions"]["name"][function], *columns.map { |column| column&.at(index) })
    end
  end

  # The total, and { name => self value } without the zeros.
  def served_costs(profile, **query)
    tree = ask("profile", profile: profile, **query)
    costs = Hash.new(0)
    tree["function"].zip(tree["self"]) do |function, value|
      costs[tree["functions"]["name"][function]] += value if value.positive?
    end
    [tree["total"], costs]
  end

  # The same, from what `rt-analyze top --json` printed.
  def listed_costs(listing)
    costs = Hash.new(0)
    listing["functions"].each { |row| costs[row["name"]] += row["self"] if row["self"].positive? }
    [listing["total"], costs]
  end

  def analyzed_costs(*arguments)
    listed_costs(analyze("top", *arguments, "-n", 0))
  end

  def eventually(what)
    Timeout.timeout(120, Minitest::Assertion, "gave up waiting until #{what}") do
      sleep 0.01 until (result = yield)
      result
    end
  end
end
