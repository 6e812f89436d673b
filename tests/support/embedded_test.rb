# frozen_string_literal: true

require "offline_test"

# The base of tests of the data in an HTML file, which they put questions to as the page does.
class EmbeddedTest < OfflineTest
  RUNNER = File.join(ROOT, "tests/consumers/embedded.js")
  IDENTITY = %w[name file line category].freeze

  def setup
    super
    need execute("sh", "-c", "node -e 'new DecompressionStream(\"gzip\")'").status.zero?,
         "Node.js 18 or later"
  end

  # Converts to out.html, and returns what rt-convert said.
  def html(*arguments, **options)
    tool!("rt-convert", *arguments, "--to", "html", "-o", "out.html", **options).err
  end

  # Each question is a method and its query.
  def ask(*questions)
    result = execute("node", RUNNER, "out.html", stdin_data: JSON.generate(questions))
    assert_equal 0, result.status, result.err
    JSON.parse(result.out)
  end

  def overview
    ask(["overview"]).first
  end

  def profile_query(name, range = nil, threads = nil)
    ["profile", { profile: name, range: range, threads: threads }]
  end

  def detail_query(from, to, lanes, pixels: 1000)
    ["detail", { begin: from * MS, end: to * MS, pixels: pixels, lanes: lanes }]
  end

  # For each lane, its boxes as [name, begin, end, depth, count], in milliseconds, and any text or value.
  def boxes(detail)
    detail["lanes"].map do |lane|
      columns = [lane["function"].map { |index| detail["functions"]["name"][index] },
                 *lane.values_at("begin", "end").map { |times| times.map { |time| Rational(time, MS) } },
                 *lane.values_at("depth", "count", "text", "value").compact]
      columns.transpose
    end
  end

  # { identity => [self, total] }, where a function that recurs counts once.
  def costs(profile, selves = profile["self"])
    identities = profile["functions"].values_at(*IDENTITY).transpose
    sums = Hash.new { |all, function| all[function] = [0, 0] }
    selves.each_with_index do |value, node|
      next if value.zero?

      sums[profile["function"][node]][0] += value
      path = []
      while node.positive?
        path << profile["function"][node]
        node = profile["parent"][node]
      end
      path.uniq.each { |function| sums[function][1] += value }
    end
    add_costs(sums.map { |function, values| [identities[function], values] })
  end

  # As Floats, which are all that a page has.
  def add_costs(rows)
    sums = rows.group_by(&:first).transform_values { |group| group.map(&:last).transpose.map(&:sum) }
    sums.transform_values { |values| values.map(&:to_f) }.reject { |_, values| values == [0, 0] }
  end

  # The profile is what `top` gives for these arguments, each list of them for other threads.
  def assert_top(profile, *selections)
    reports = selections.map { |arguments| analyze("top", *arguments, "-n", "0") }
    rows = reports.flat_map { |report| report["functions"] }
    message = selections.inspect
    assert_equal add_costs(rows.map { |row| [row.values_at(*IDENTITY), row.values_at("self", "total")] }),
                 costs(profile), message
    assert_equal pluck(reports, "total").sum.to_f, profile["total"].to_f, message
    assert_equal pluck(reports, "count").sum, profile["count"], message
  end

  # Asks each timed profile for random ranges of random threads. The capture has one run, and no two threads
  # with one tid. Returns the ranges that were asked for, and those that were given.
  def assert_ranges(name, rounds, flags: [], seed: 1, grain: 1)
    random = Random.new(seed)
    shown = overview
    tids = pluck(shown["threads"], "tid")
    queries = shown["profiles"].select { |type| type["timed"] }.flat_map do |type|
      Array.new(rounds) do |round|
        from, to = Array.new(2) { random.rand((shown["begin"] / grain)...(shown["end"] / grain)) }.sort
        threads = [*0...tids.size].sample(1 + random.rand(2), random: random) if round.odd?
        profile_query(type["name"], [from * grain, (to + 1) * grain], threads)
      end
    end
    queries.map(&:last).zip(ask(*queries)).map do |query, profile|
      arguments = [name, *flags, "--profile", query[:profile], *range_flags(profile["range"])]
      selections = query[:threads]&.map { |thread| [*arguments, "--thread", tids[thread]] } || [arguments]
      assert_top(profile, *selections)
      [query[:range], profile["range"]]
    end
  end

  def range_flags(range, offset = 0)
    ["--since", "#{range[0] - offset}ns", "--until", "#{range[1] - offset}ns"]
  end

  # Every profile, whole. Returns their names.
  def assert_whole(*arguments)
    names = pluck(overview["profiles"], "name")
    names.zip(ask(*names.map { |name| profile_query(name) })).each do |name, profile|
      assert_top(profile, [*arguments, "--profile", name])
    end
    names
  end
end
