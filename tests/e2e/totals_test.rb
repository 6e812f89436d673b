# frozen_string_literal: true

require "offline_test"
require "protobuf_wire"
require "serving"

# Random recordings, whose totals are known from how they were made, have those totals in every output,
# however they are cut. RT_SEED picks other recordings, and RT_THOROUGH=1 tries more.
class TotalsTest < OfflineTest
  include ProtobufWire
  include Serving

  FIRST_SEED = Integer(ENV.fetch("RT_SEED", "1"))
  SEEDS = (FIRST_SEED...(FIRST_SEED + (ENV.key?("RT_THOROUGH") ? 40 : 2))).freeze
  NAMES = ["main", "Cart#total", "block in Cart#total", "Cart.load", "caf\u00E9"].freeze
  LENGTH = 100 * MS

  # It is of `value` at the instant `from`, or else of its length.
  Piece = Struct.new(:profile, :from, :to, :value) do
    def within(since, till)
      return from >= since && from < till ? value : 0 if value

      [[to, till].min - [from, since].max, 0].max
    end
  end

  # Writes a script, and keeps what each profile should hold.
  class Story
    attr_reader :pieces

    def initialize(script, random)
      @script = script
      @random = random
      @pieces = []
      @threads = Array.new(random.rand(1..3)) { |index| script.thread(100 + index, "t#{index}") }
      ends = Array.new(8) { random.rand(1...LENGTH) }.sort + [LENGTH]
      [0, *ends].each_cons(2) { |from, to| chunk(from, to) }
    end

    private

    def chunk(from, to)
      @threads.each do |thread|
        @script.on(thread)
        times = Array.new(6) { @random.rand(from..to) }
        [from, *times, to].sort.uniq.each_cons(2) { |first, last| stretch(first, last) }
      end
      @script.public_send(to == LENGTH ? :finish : %i[flush flush next_piece].sample(random: @random), ms(to))
    end

    def stretch(from, to)
      stack = Array.new(@random.rand(1..5)) { NAMES.sample(random: @random) }
      state = CaptureScript::STATES.sample(random: @random)
      weight = @random.rand(1..1000)
      stack.each { |name| @script.enter(ms(from), name) }
      @script.alloc(ms(from), "String", stack, weight: weight)
      stack.each { @script.leave(ms(to)) }
      @script.sample(ms(from), ms(to), stack, state: state)
      timed = %w[wall calls] + (%i[cpu gc].include?(state) ? ["cpu"] : [])
      @pieces.push(*timed.map do |profile|
                     Piece.new(profile, from, to)
                   end, Piece.new("alloc", from, nil, weight))
    end

    def ms(time)
      Rational(time, CaptureScript::MS)
    end
  end

  def each_story
    SEEDS.each do |seed|
      random = Random.new(seed)
      story = nil
      capture(epoch: 20) { story = Story.new(self, random) }
      @pieces = story.pieces
      yield random, "seed #{seed}"
    end
  end

  def expected(profile, since = 0, till = LENGTH + 1)
    @pieces.select { |piece| piece.profile == profile }.sum { |piece| piece.within(since, till) }
  end

  def output(format, *arguments)
    tool!("rt-convert", *arguments, "--to", format, "-o", "-", binmode: true).out
  end

  def pprof_total(bytes)
    protobuf_fields(Zlib.gunzip(bytes))[2].sum do |sample|
      values = StringIO.new(protobuf_fields(sample)[2].map do |part|
                              part.is_a?(String) ? part : varint(part)
                            end.join)
      value = read_varint(values) until values.eof?
      value
    end
  end

  # The time for which something is open, given [time, change of depth] in order.
  def covered(changes)
    depth = 0
    changes.each_cons(2).sum { |(time, change), (later, _)| (depth += change).positive? ? later - time : 0 }
  end

  def speedscope_total(json)
    JSON.parse(json)["profiles"].reject { |profile| profile["name"].include?(": ") }.sum do |profile|
      profile["weights"]&.sum ||
        covered(profile["events"].map { |event| [event["at"], event["type"] == "O" ? 1 : -1] })
    end
  end

  def chrome_total(json)
    slices = JSON.parse(json)["traceEvents"].select { |event| event["cat"] == "stack" }
    slices.group_by { |slice| slice["tid"] }.values.sum do |track|
      times = track.map do |slice|
        slice["ns"] || slice.values_at("ts", "dur").map do |time|
          (time * 1000).to_i
        end
      end
      covered(times.flat_map { |time, length| [[time, 1], [time + length, -1]] }.sort)
    end
  end

  def perfetto_total(trace)
    perfetto_packets(trace).group_by { |packet| packet[10] }.values.sum do |packets|
      next 0 unless packets.any? { |packet| packet[12].join.include?("stack") }

      time = 0
      covered(packets.reject { |packet| packet[11].empty? }.map do |packet|
        [time += packet[8].first, protobuf_fields(packet[11].first)[9] == [1] ? 1 : -1]
      end)
    end
  end

  def totals(profile, *source)
    chosen = [*source, "--profile", profile]
    all = { top: analyze("top", *chosen, "-n", 0)["functions"].sum { |function| function["self"] },
            tree: analyze("tree", *chosen, "--full")["nodes"].sum { |node| node["self"] },
            folded: folded(*chosen).values.sum,
            flamegraph: output("flamegraph", *chosen)[/data-value="(\d+)"/, 1].to_i,
            pprof: pprof_total(output("pprof", *chosen)),
            speedscope: speedscope_total(output("speedscope", *chosen)) }
    return all if profile == "alloc"

    all.merge(chrome: chrome_total(output("chrome", *chosen)),
              perfetto: perfetto_total(output("perfetto", *chosen)))
  end

  def assert_totals(total, all, label)
    assert_equal all.transform_values { total }, all, label
  end

  def test_every_output_has_the_total
    each_story do |_, label|
      start_view("app.rtf")
      %w[cpu wall calls alloc].each do |profile|
        all = totals(profile, "app.rtf").merge(view: served_costs(profile).last.values.sum)
        assert_totals expected(profile), all, "#{label}, #{profile}"
      end
      lines = output("jsonl", "app.rtf").lines.map { |line| JSON.parse(line) }
      sum = ->(kind, key) { pluck(lines.select { |line| line["kind"] == kind }, key).sum }
      states = pluck(analyze("threads", "app.rtf")["threads"], *CaptureScript::STATES.map do |state|
                                                                 "#{state}_ns"
                                                               end)
      assert_equal [expected("wall"), expected("alloc"), expected("wall")],
                   [sum.call("sample", "duration_ns"), sum.call("alloc", "count"), states.flatten.sum], label
    end
  end

  def test_a_cut_at_any_time_keeps_what_is_inside
    each_story do |random, label|
      since, till = Array.new(2) { random.rand(1...(LENGTH / 1000)) * 1000 }.sort
      range = ["--since", "#{since / 1000}us", "--until", "#{till / 1000}us"]
      File.binwrite(path("cut.rtf"), output("rtf", "app.rtf", *range))
      %w[wall calls alloc].each do |profile|
        all = totals(profile, "app.rtf",
                     *range).merge(rtf: folded("cut.rtf", "--profile", profile).values.sum)
        assert_totals expected(profile, since, till), all, "#{label}, #{profile} #{range.join(' ')}"
      end
    end
  end

  # A chunk's header has its last time at byte 72.
  def test_a_file_cut_at_any_byte_keeps_its_whole_chunks
    each_story do |random, label|
      bytes = File.binread(path("app.rtf"))
      starts = chunk_starts(bytes)
      size = random.rand(starts[1]...bytes.size)
      File.binwrite(path("cut.rtf"), bytes[0, size])
      till = bytes[starts.select { |start| start <= size }[-2] + 72, 8].unpack1("Q<")
      %w[wall alloc].each do |profile|
        assert_totals expected(profile, 0, till), totals(profile, "cut.rtf"),
                      "#{label}, #{profile}, #{size} bytes"
      end
    end
  end
end
