# frozen_string_literal: true

require "offline_test"

# The base of tests that compare captures.
class DiffTestCase < OfflineTest
  STATUSES = { "pass" => 0, "regression" => 1, "inconclusive" => 3 }.freeze
  SHOP = { "parse" => 900, "render" => 700, "query" => 500, "total" => 300, "tax" => 300,
           "log" => 300 }.freeze

  # A run in which <main> calls each function, or stack, for its milliseconds. `options` are the recorder's.
  def timed(name, costs, period: 1, requests: 0, options: nil, &more)
    capture(name, period: period) do
      @lines[0] = "#{@lines[0].chomp}\t1\t#{hex('options')}\t#{hex(options)}\n" if options
      requests.times { |index| span(index, index + 1, "GET") { span(index, index + 1, "SQL") } }
      time = 0
      costs.each do |stack, cost|
        sample(time, time += cost, ["<main>", stack].flatten, count: (cost / period).round)
      end
      instance_exec(time, &more) if more
      finish(time)
    end
  end

  # A run that calls each function so many times.
  def counted(name, counts, &more)
    capture(name, period: 0) do
      call(0, 1, "<main>") { counts.each { |function, count| count.times { call(0, 0, function) } } }
      instance_eval(&more) if more
      finish(1)
    end
  end

  def scaled(costs, factor)
    costs.transform_values { |cost| (cost * factor).round }
  end

  def join(name, parts)
    File.binwrite(path(name), parts.map { |part| File.binread(path(part)) }.join)
    name
  end

  # The JSON of a comparison that must come to this verdict.
  def compare(verdict, *arguments)
    result = tool("rt-analyze", "diff", *arguments, "--json")
    assert_equal STATUSES.fetch(verdict), result.status, result.err + result.out[0, 2000]
    JSON.parse(result.out).tap { |json| assert_equal verdict, json["verdict"] }
  end

  def regressions(*arguments)
    pluck(compare("regression", *arguments)["regressions"], "name", "base", "new")
  end

  def assert_inconclusive(reason, *arguments)
    json = compare("inconclusive", *arguments)
    assert_match reason, json["reasons"].join("\n")
    assert_empty json["regressions"]
    assert_match reason, tool("rt-analyze", "diff", *arguments).out
  end
end
