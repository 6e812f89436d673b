# frozen_string_literal: true

require "offline_test"
require "serving"

# rt-view's guards, and its answers on finished captures.
class ViewTest < OfflineTest
  include Serving

  US = 1000

  def rows(lane)
    boxes(lane).map { |box| [box.name, Rational(box.from, MS), Rational(box.to, MS), box.depth] }
  end

  # Random calls at whole microseconds, whose lengths and gaps are of every size. The boxes are in call order.
  def busy_capture(random = Random.new(8))
    calls = []
    capture("busy.rtf", period: 0, epoch: 300) do
      open = []
      time = 0
      40_000.times do |step|
        time += US * (random.rand(200).zero? ? random.rand(20_000) : random.rand(1..4))
        if open.empty? || (open.size < 8 && random.rand(2).zero?)
          calls << open.push(Box.new("m#{random.rand(6)}", time, nil, open.size, 1)).last
          enter(Rational(time, MS), open.last.name)
        else
          leave(Rational(open.pop.to = time, MS))
        end
        flush(Rational(time, MS)) if (step % 1000).zero?
      end
      open.each { |call| call.to = time }
      finish(Rational(time, MS))
    end
    calls
  end

  def test_only_a_get_with_the_token_and_a_local_host_is_answered
    start_view(shop_capture)
    assert_match %r{\Ahttp://127\.0\.0\.1:\d+/\h{32}/\z}, @address.to_s
    token = @address.path
    ["/", "/overview", token.chop, token.tr("0-9a-f", "1-9a-f0"), "#{token[0, 32]}/", "#{token.chop}0/",
     "/x#{token}"].each { |target| assert_equal "403", request(target).code, target }
    ["rebound.test", "localhost.rebound.test", "127.0.0.10", "127.0.0.1:80.test", "localhost:",
     ""].each do |host|
      assert_equal "403", request(token, "Host" => host).code, host
    end
    %w[localhost localhost:9000 127.0.0.1:1].each do |host|
      assert_equal "200", request(token, "Host" => host).code
    end
    %w[POST PUT HEAD OPTIONS].each { |method| assert_equal "405", request(token, {}, method).code }
    %w[app.rtf ../app.rtf].each { |name| assert_equal "404", request(token + name).code }
    [request(token), request("/"), request("#{token}overview")].each do |response|
      assert_equal(%w[no-store nosniff no-referrer],
                   %w[Cache-Control X-Content-Type-Options Referrer-Policy].map { |name| response[name] })
      assert_match(/default-src 'none'.*frame-ancestors 'none'/, response["Content-Security-Policy"])
    end
    listener = File.readlines("/proc/net/tcp").grep(/:#{format('%04X', @address.port)} 0+:0000 0A/)
    assert_equal(["0100007F"], listener.map { |line| line[/(\h{8}):/, 1] })
    stop_view("INT")
    refute_equal token, start_view("app.rtf").path
  end

  def test_idle_connections_make_way
    start_view(shop_capture)
    idle = Array.new(100) { TCPSocket.new(@address.host, @address.port) }
    assert_equal 3, overview["threads"].size
    assert_equal [""], Timeout.timeout(50) { idle.first(36).map(&:read).uniq }
    idle.last.write("GET #{@address.path} HTTP/1.0\r\nHost: localhost\r\n\r\n")
    assert_match(/ 200 OK/, idle.last.gets)
  ensure
    idle&.each(&:close)
  end

  def test_numbers_are_checked
    start_view(shop_capture)
    good = { begin: 0, end: 10, pixels: 10, ids: 0 }
    { begin: ["", -1, 1.5, "1e3", 10, 2**64], end: ["x", 0, 2**63], pixels: [0, 16_385, "NaN"],
      ids: [999, 2**32, "0,", ",0", "0,,0", -1, (["0"] * 501).join(",")] }.each do |key, values|
      [good.reject { |other| other == key }, *values.map { |value| good.merge(key => value) }].each do |query|
        assert_equal "400", request("#{@address.path}detail?#{URI.encode_www_form(query)}").code, query
      end
    end
    %w[x=1 profile=heat profile=cpu&ids=3 profile=cpu&begin=5].each do |query|
      assert_equal "400", request("#{@address.path}profile?#{query}").code, query
    end
    assert_empty boxes("states", 2**61, (2**62) - 1)
    assert_equal [0, {}], served_costs("cpu", begin: 2**61, end: (2**62) - 1)
  end

  def test_what_it_cannot_show_is_explained
    File.write(path("notes.txt"), "{}\n")
    File.write(path("empty.rtf"), "")
    said = tool("rt-analyze", "top", "notes.txt").err.sub("rt-analyze:", "")
    assert_fails(/#{Regexp.escape(said.lines.first)}/, "rt-view", "notes.txt")
    assert_fails(/the file is empty/, "rt-view", "empty.rtf")
    assert_fails(/can't open missing.rtf/, "rt-view", "missing.rtf")
    assert_fails(/standard input is not a file/, "rt-view", "-", stdin_data: "")
    assert_fails(/record with rt-record --trace alloc/, "rt-view", shop_capture, "--profile", "alloc")
    assert_fails(/--focus/, "rt-view", "app.rtf", "--focus", "(")
    assert_fails(/choose another --port/, "rt-view", "app.rtf", "--port", start_view("app.rtf").port)
    assert_match(/\AUsage: rt-view.*--port.*--since/m, tool!("rt-view", "--help").out)
  end

  def test_a_browser_is_opened_only_when_asked
    File.write(path("xdg-open"), "#!/bin/sh\necho \"$1\" >>opened\n", perm: 0o755)
    start_view(shop_capture, env: { "PATH" => @dir })
    overview
    start_view("app.rtf", "--open", env: { "PATH" => @dir })
    eventually("it is opened") { File.size?(path("opened")) }
    assert_equal "#{@address}\n", File.read(path("opened"))
  end

  def many_calls_capture
    capture(period: 0) do
      frames(%w[one other])
      many_calls(0, 300_000, Rational(1, 1000), 2)
      finish(600)
    end
  end

  def test_the_browser_shares_no_file_and_no_signal_with_it
    File.write(path("xdg-open"), <<~SCRIPT, perm: 0o755)
      #!/bin/sh
      { ls -l /proc/$$/fd; cat /proc/$$/status /proc/$$/stat; } >facts.new && mv facts.new facts
    SCRIPT
    start_view(many_calls_capture, "--open",
               env: { "PATH" => "#{@dir}:#{ENV.fetch('PATH')}", "TMPDIR" => @dir })
    facts = eventually("it is opened") { File.exist?(path("facts")) && File.read(path("facts")) }
    refute_match(/rtrace-\w{6} \(deleted\)|app\.rtf/, facts)
    assert_equal(*facts.lines.last.split.values_at(0, 4), "it leads its own process group")
    assert_equal([0, 0], %w[PIPE XFSZ].map { |name| facts[/^SigIgn:\s*(\h+)/, 1].hex[Signal.list[name] - 1] })
  end

  def test_it_warns_only_of_what_is_wrong_with_the_selection
    start_view(objects_capture, "--profile", "alloc", "--classes")
    assert_empty view_log
    start_view(calls_capture, "--until", "10ms")
    assert_empty view_log
    start_view("calls.rtf", "--since", 5)
    assert_match(/nothing matches --since/, view_log)
    start_view("calls.rtf", "--thread", "absent")
    assert_match(/no thread matches/, view_log)
    File.write(path("old.folded"), "a;b 3\n")
    tool!("rt-convert", "old.folded", "--to", "rtf", "-o", "old.rtf")
    assert_fails(/no time can be chosen/, "rt-view", "old.rtf", "--since", 1)
  end

  def test_threads_and_profiles_are_those_of_rt_analyze
    start_view(shop_capture)
    facts = overview
    assert_equal ["ruby app.rb", false, true, 0, 1000 * MS],
                 facts.values_at(*%w[title live complete begin end])
    threads = analyze("threads", "app.rtf")["threads"]
    assert_equal pluck(threads, *%w[tid cpu_ns gc_ns gvl_wait_ns blocked_ns]),
                 pluck(facts["threads"], *%w[tid cpu gc gvlWait blocked])
    assert_equal %w[cpu wall], pluck(facts["profiles"], "name")
    assert_equal analyzed_costs("app.rtf"), served_costs("cpu")
    assert_equal [100 * MS, { "[gvl wait]" => 50 * MS, "Array#sum" => 50 * MS }],
                 served_costs("wall", begin: 400 * MS, end: 500 * MS, ids: facts["threads"][1]["id"])

    selection = %w[--thread main --since 350ms --until 600ms --ignore sleep --profile wall]
    start_view("app.rtf", *selection, "--base", shop_capture("base.rtf"))
    facts = overview
    assert_equal [[100], 350 * MS, 600 * MS], [pluck(facts["threads"], "tid"), facts["begin"], facts["end"]]
    assert_equal "wall", facts["profiles"][0]["name"]
    difference = JSON.parse(tool("rt-analyze", "diff", "base.rtf", "app.rtf", "--json", *selection).out)
    assert_equal difference["verdict"], facts["comparison"]["verdict"]
    assert_equal analyzed_costs("app.rtf", *selection), served_costs("wall")
    assert_equal served_costs("wall"), served_costs("wall", begin: 0, end: 1000 * MS)
    assert_equal ["Shop::Cart#total", 350, 500, 1], rows("samples")[1]
  end

  def test_calls_fibers_and_pauses
    start_view(calls_capture)
    assert_empty lanes("samples")
    assert_equal ["", "fiber 1", "fiber 2"], pluck(lanes("calls"), "label")
    assert_equal [["main", 0, 60, 0], ["fib", 10, 40, 1], ["fib", 15, 30, 2], ["[gc]", 20, 25, 3],
                  ["outer", 50, 50, 1], ["Enumerator#next", 55, 60, 1], ["main", 80, 100, 0],
                  ["Enumerator#next", 80, 90, 1], ["fib", 90, 95, 1]], rows("calls")
    assert_equal [["evens", 60, 65, 0], ["evens", 72, 75, 0]], rows(lanes("calls")[1])
    assert_equal [["minor GC (newobj)", 20, 25, 0]], rows("gc")
    assert_equal({ "count" => 1, "majorCount" => 0, "pause" => 5 * MS }, overview["gc"])
  end

  def test_spans_moments_and_calls_into_the_kernel
    start_view(traced_capture)
    assert_equal [["GET /cart", 1, 8, 0], ["query", 1, 4, 1], ["other fiber", 5, 9, 1],
                  ["late [unfinished]", 9, 10, 0]], rows("spans")
    assert_equal [["holds the GVL", 0, 8, 0], ["blocked", 8, 10, 0]], rows("gvl")
    assert_equal([['warm\x1B', ""], ["log", "two\nlines </script> \\xFF #{'long' * 20}"],
                  ["KeyError", "raised in Cart#total"]], boxes("moments").first(3).map do |box|
                                                           [box.name, box.text]
                                                         end)
    assert_equal [["queue"], -1e300], [pluck(lanes("counter"), "label"), boxes("counter", 9 * MS).last.value]

    start_view(capture do
      syscall(1, 2, "openat", ["load"], result: -2, error: "ENOENT")
      kernel_stack(3, 4, ["load"], frames: 1)
      kernel_call(4, [kernel("do_open")], duration: 1)
      finish(5)
    end)
    assert_equal [["openat", 1, 2, 0], ["do_open", 3, 4, 0]], rows("syscalls") + rows("kernel")
    assert_match(/\Afailed with ENOENT in load/, boxes("syscalls")[0].text)
  end

  # What is shown as one call is one, and no call of a pixel or more is missing.
  def assert_true_to(calls, known, from, to, pixels)
    shown = boxes("calls", from, to, pixels: pixels)
    single = shown.select { |box| box.number == 1 }
    long = calls.select { |call| call.to > from && call.from < to && call.length >= (to - from) / pixels }
    assert_empty(single.reject { |box| known[box] })
    assert_empty long - single
    assert_equal(shown.sort_by { |box| [box.from, box.depth] }, shown)
    parents = []
    strays = shown.reject do |box|
      (parents[box.depth] = box).depth.zero? || box.to <= parents[box.depth - 1].to
    end
    assert_empty strays
    shown
  end

  def test_every_level_of_detail_is_true_to_the_calls
    calls = busy_capture
    known = calls.to_h { |call| [call, true] }
    assert_operator analyze("info", "busy.rtf")["epochs"], :>=, 4
    start_view("busy.rtf")
    length = overview["end"]
    outermost = calls.select { |call| call.depth.zero? }
    [1, 30, 400, 3000, 16_000].each do |pixels|
      top = assert_true_to(calls, known, 0, length, pixels).select { |box| box.depth.zero? }
      assert_equal [outermost.size, outermost.sum(&:length)], [top.sum(&:number), top.sum(&:length)]
    end
    random = Random.new(1)
    (1..6).flat_map { |power| [length / (8**power)] * 3 }.each do |width|
      from = calls.sample(random: random).from
      assert_true_to(calls, known, from, from + width, 500)
    end
    seen = (0..length).step(16 * MS).flat_map do |from|
      boxes("calls", from, from + (16 * MS), pixels: 16_000)
    end
    assert_equal calls, seen.uniq
  end

  def test_a_range_of_a_profile_is_that_of_rt_analyze
    busy_capture
    random = Random.new(2)
    2.times do
      start_view("busy.rtf")
      length = overview["end"]
      ranges = Array.new(4) do
        [random.rand(length), random.rand(length)].sort
      end + [[0, 1], [length / 2, length]]
      ranges.zip(%w[calls call-count].cycle) do |(from, to), profile|
        selection = ["--profile", profile, "--since", "#{from}ns", "--until", "#{to}ns"]
        assert_equal analyzed_costs("busy.rtf", *selection), served_costs(profile, begin: from, end: to)
      end
      damage_chunk("busy.rtf", 20)
    end
    assert_match(/fails its checksum/, overview["warnings"].join)
    refute overview["complete"]
  end

  def test_short_states_keep_their_shares_and_a_counter_its_peak
    start_view(capture(period: 0) do
      5000.times do |step|
        state(step, :cpu)
        counter(step, "queue", step == 1234 ? 99 : step % 7)
        state(step + Rational(1, 4), :blocked)
      end
      finish(5000)
    end)
    shown = boxes("states", pixels: 20)
    assert_operator shown.size, :<, 100
    assert_equal({ "on CPU" => 1250 * MS, "blocked" => 3750 * MS },
                 shown.group_by(&:name).transform_values { |all| all.sum(&:length) })
    assert_equal([[1234 * MS, 99]], boxes("counter", pixels: 20).map do |box|
                                      [box.from, box.value]
                                    end.max_by(1, &:last))
    assert_equal [4000 % 7], boxes("counter", (4000 * MS) + 1, (4000 * MS) + 2).map(&:value)
  end

  def test_a_full_index_drops_only_the_finest_detail_of_the_past
    start_view(many_calls_capture, "--max-index", "1M")
    assert_match(/--max-index/, overview["warnings"].join)
    assert_equal [1] * 5, boxes("calls", (599 * MS) + 1, (599 * MS) + (9 * US)).map(&:number)
    assert_equal ["[merged]"], boxes("calls", 0, 20 * US).map(&:name).uniq
    assert_equal 300 * MS, boxes("calls", pixels: 1000).sum(&:length)
  end

  def test_rotated_pieces_make_one_run_and_runs_follow_one_another
    bytes = File.binread(path(capture(period: 0) do
      call(0, 30, "main") do
        call(5, 15, "first") { next_piece(10) }
        next_piece(20)
        call(22, 24, "second")
      end
      finish(30)
    end))
    starts = chunk_starts(bytes) << bytes.size
    pieces = starts.each_cons(2).map do |from, to|
      "#{from}.rtf".tap do |name|
        File.binwrite(path(name), bytes[from...to])
      end
    end
    start_view(*pieces, calls_capture)
    assert_equal [true, 130 * MS], overview.values_at("complete", "end")
    assert_equal [["main", 0, 30, 0], ["first", 5, 15, 1], ["second", 22, 24, 1]], rows("calls")
    assert_equal ["fib", 40, 70, 1], rows(lanes("calls")[1])[1]
    assert_equal [11 * MS, { "first" => 3 * MS, "main" => 7 * MS, "second" => MS }],
                 served_costs("calls", begin: 12 * MS, end: 23 * MS)
    assert_equal [5 * MS, { "[gc]" => 5 * MS }],
                 served_costs("calls", begin: 50 * MS, end: 55 * MS, ids: overview["threads"][1]["id"])
    assert_equal [0, 130 * MS], ask("profile", profile: "calls", begin: 20 * MS, end: 40 * MS)["range"]
  end

  def test_every_golden_capture_gives_its_profiles
    Dir[File.join(ROOT, "tests/golden/*/*.rtf")].sort.each do |file|
      next unless tool("rt-analyze", "verify", file).status.zero?

      start_view(file)
      facts = overview
      facts["lanes"].each { |lane| refute_empty boxes(lane, 0, facts["end"] + 1), file }
      pluck(facts["profiles"], "name").each do |profile|
        assert_equal analyzed_costs(file, "--profile", profile), served_costs(profile), "#{file}: #{profile}"
      end
    end
  end
end
