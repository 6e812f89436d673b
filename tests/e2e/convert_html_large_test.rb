# frozen_string_literal: true

require "embedded_test"

# rt-convert --to html, for captures that have to be made to fit.
class ConvertHtmlLargeTest < EmbeddedTest
  # For 3 s, one thread makes 220,000 calls, one is sampled 260,000 times, and one makes as many system calls.
  def large_capture
    capture("large.rtf") do
      frames(%w[a b c d e])
      enter(0, "main")
      many_calls(1, 220_000, Rational(6, 1000), 5)
      thread(101)
      many_stacks(260_000, Rational(11, 1000), 2, 3)
      thread(102)
      many_syscalls(0, 260_000, Rational(5, 1000), "read")
      sample(0, 2999, ["wait"], state: :blocked, count: 299)
      finish(3000)
    end
  end

  def test_ranges_widen_to_a_grid_on_which_they_equal_top
    note = html(large_capture)
    assert_match(/ranges in calls and call-count widen to multiples of.*rt-view.*--full/, note)
    assert_operator File.size(path("out.html")), :<, 1_000_000
    assert_ranges("large.rtf", 2).each do |(from, to), (wide_from, wide_to)|
      assert_includes 1...MS, (from - wide_from) + (wide_to - to)
      assert_equal [true, true, 0, 0],
                   [wide_from <= from, wide_to >= to, wide_from % 125_000, wide_to % 125_000]
    end
    assert_equal %w[calls cpu wall call-count syscalls], assert_whole("large.rtf")

    shown, detail = ask(["overview"], detail_query(0, 3000, [*0..4]))
    assert_equal %w[calls states samples states samples syscalls], pluck(shown["lanes"], "kind")
    assert_match(/merged [\d,]+ boxes shorter than.*rt-view/m, shown["warnings"].join)
    assert_equal 220_001, detail["lanes"][0]["count"].sum
    assert_operator detail["lanes"].sum { |lane| lane["begin"].size }, :<, 5000
  end

  def test_the_grid_follows_each_runs_clock_and_the_selection
    capture("late.rtf", start: Rational(50_007, 10)) do
      many_syscalls(Rational(50_007, 10), 270_000, Rational(1, 1000), "read")
      syscall(5600, Rational(560_001, 100), "last")
      finish(Rational(560_001, 100))
    end
    capture("first.rtf") do
      syscall(1, 2, "write")
      finish(Rational(33, 10))
    end
    html("first.rtf", "late.rtf")
    offset = 3_300_000
    inner, start, all = ask(profile_query("syscalls", [77_777_777, 333_333_333]),
                            profile_query("syscalls", [offset + 1, offset + 2]),
                            profile_query("syscalls", [0, overview["end"]]))
    [inner, start].each do |profile|
      assert_top(profile, ["late.rtf", *range_flags(profile["range"], offset)])
    end
    assert_equal [offset, offset + 50_000], start["range"]
    assert_equal 270_002, all["total"]

    html("late.rtf", "--since", "1.01ms", "--until", "530.01ms")
    cut = ask(profile_query("syscalls", [1_010_001, 530_009_999])).first
    assert_equal [1_010_000, 530_010_000], cut["range"]
    assert_top(cut, ["late.rtf", *range_flags(cut["range"])])

    assert_empty html("late.rtf", "--full")
    exact = ask(profile_query("syscalls", [77_777_777, 333_333_333])).first
    assert_top(exact, %w[late.rtf --since 77777777ns --until 333333333ns])
  end

  def test_too_many_stacks_keep_the_total_and_every_self_value
    capture do
      frames(Array.new(8) { |index| "m#{index}" })
      many_stacks(60_000, Rational(1, 100), 14, 8)
      thread(101)
      many_stacks(6000, Rational(1, 10), 4, 8)
      finish(600)
    end
    assert_match(/merged the middle of the lightest stacks in wall/, html("app.rtf"))
    profile = ask(profile_query("cpu", [100 * MS, 500 * MS])).first
    assert_match(/every self value/, profile["note"])
    selves = Hash.new(0)
    profile["function"].zip(profile["self"]) do |function, value|
      selves[profile["functions"]["name"][function]] += value unless function.negative?
    end
    assert_equal 0, selves.delete("[merged]")
    assert_equal top("app.rtf", "--since", "100ms", "--until", "500ms").transform_values(&:first), selves
  end

  def test_merged_states_keep_their_names_and_their_time
    capture(period: 0) do
      45_000.times do |round|
        state(Rational(round * 4, 1000), :cpu)
        state(Rational((round * 4) + 1, 1000), :blocked)
      end
      finish(180)
    end
    assert_match(/merged [\d,]+ boxes/, html("app.rtf"))
    states = boxes(ask(detail_query(0, 180, [0], pixels: 100)).first).first
    assert_equal({ "on CPU" => 45, "blocked" => 135 },
                 states.group_by(&:first).transform_values { |group| group.sum { |_, from, to| to - from } })
    assert(states.each_cons(2).all? { |before, after| before[2] <= after[1] })
  end

  def test_profiles_do_without_a_timeline_that_has_no_room
    capture(period: 0) do
      frames(%w[a b])
      many_calls(0, 5000, Rational(1, 1000), 2)
      finish(10)
    end
    result = execute({ "TMPDIR" => path("missing") }, program("rt-convert"), "app.rtf", "-o", "out.html")
    assert_match(/left the calls off the timeline, which needs room in TMPDIR$/, result.err)
    assert_equal %w[calls call-count], assert_whole("app.rtf")

    result = execute({ "TMPDIR" => path("missing") }, program("rt-convert"), *%w[app.rtf --full -o full.html])
    assert_equal 2, result.status
    assert_match(/can't keep the timeline in .*missing: .*set TMPDIR/, result.err)
    assert_equal %w[app.rtf out.html], Dir.children(@dir).sort
  end
end
