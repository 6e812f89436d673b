# frozen_string_literal: true

require "open3"
require "protobuf_wire"
require "zlib"

# Small files that ask for a great deal: each is past a limit of docs/limits.md, or breaks a rule that
# bounds the work. They are built from the formats' specifications, with no code of the product.
module Bombs
  extend ProtobufWire

  MIB = 1 << 20
  FIBER = 3 # the kind of event
  # `message` is what refuses it. A heavy one takes a good part of a second to make or to refuse.
  Bomb = Struct.new(:name, :message, :is_heavy, :maker) do
    def bytes
      Bombs.instance_exec(&maker)
    end
  end

  class << self
    def zstd(bytes)
      Open3.capture2("zstd", "-1", "-q", stdin_data: bytes, binmode: true).first
    end

    def numbers(*values)
      values.map { |value| varint(value) }.join.b
    end

    def sized(id, bytes)
      numbers(id, bytes.bytesize) + bytes.b
    end

    def columns(values)
      varint(values.size) + values.map { |id, bytes| sized(id, bytes) }.join
    end

    def rows(type, count, values)
      sized(type, varint(count) + columns(values))
    end

    def events(count, values)
      sized(10, numbers(1, 1, 1, count, 0) + columns(values))
    end

    # Of the first method.
    def calls(count)
      events(count, 0 => "@" * count, 1 => ones(count))
    end

    # Two fibers take turns, each with this many calls open.
    def deep_fibers(depth, switches)
      codes = ("#{'@' * depth}#{FIBER.chr}" * 2) + (FIBER.chr * switches)
      fibers = "\1\0" * ((switches / 2) + 1)
      sealed(one_frame, one_thread,
             events(codes.size, 0 => codes, 1 => ones(codes.size), FIBER * 16 => fibers))
    end

    def chunk(frame, size, sequence: 0)
      flags = sequence.zero? ? 3 : 0
      header = [0x184D2A57, 76, "RTRACE\x1A\n", 1, 4, 0, "run", sequence, 0, flags, frame.bytesize, size,
                Zlib.crc32(frame), 0, 2**40].pack("VVa8vvVa16V6Q<2")
      header + [Zlib.crc32(header)].pack("V") + frame
    end

    # Noise in a block of an unknown type keeps it within the limit on expansion.
    def sealed(*blocks, sizes: [0] * 4, sequence: 0)
      payload = sized(1, numbers(*sizes)) + blocks.join
      payload << sized(99, Random.new(1).bytes(payload.bytesize / 1000))
      chunk(zstd(payload), payload.bytesize, sequence: sequence)
    end

    def strings(text = "f")
      rows(2, 1, 0 => varint(text.size), 2 => text)
    end

    def one_frame
      strings + rows(3, 1, 0 => "\1") + rows(4, 1, 0 => "\1")
    end

    def one_thread
      rows(7, 1, {}) + rows(8, 1, 0 => "\1") + rows(9, 1, 0 => "\1", 1 => "\1")
    end

    # Members of gzip may follow each other. Each of these holds 4 MiB.
    def endless(head, unit, members = 256)
      Zlib.gzip(head) + (Zlib.gzip(unit * (4 * MIB / unit.bytesize)) * members)
    end

    def pprof(*fields)
      protobuf([[1, [[1, 1], [2, 1]]], [6, ""], [6, "count"], *fields])
    end

    def pprof_of_many_lines(*fields)
      Zlib.gzip(pprof(*fields, [4, [[1, 1]] + ([[4, [[1, 1]]]] * 5000)], [2, [[1, 1], [2, 1]]]))
    end

    def ones(count)
      "\1" * count
    end

    def bomb(name, message, heavy: false, &maker)
      Bomb.new(name, message, heavy, maker)
    end
  end

  FORMATS = %w[flamegraph folded pprof chrome speedscope html perfetto jsonl rtf].freeze
  ANALYSES = %w[info verify top tree threads gc spans syscalls probes errors].freeze
  # All that can be done with a capture in the file "bomb".
  COMMANDS = [*ANALYSES.map { |name| ["rt-analyze", name, "bomb"] }, %w[rt-analyze diff bomb bomb],
              *FORMATS.map do |name|
                ["rt-convert", "bomb", "--to", name, "-o", "out"]
              end, %w[rt-view bomb]].freeze

  PAST = /past the format's limits/.freeze
  DEEP = /more than 131,072 frames deep/.freeze
  UNZIPS = /unzips to over 400 times/.freeze

  CAPTURES = [
    bomb("a zstd bomb", PAST) { chunk(zstd("\0" * 8 * MIB), 8 * MIB) },
    bomb("a zstd bomb that hides its size", /no whole chunk/) { chunk(zstd("\0" * 8 * MIB), 1000) },
    bomb("a payload of 4 GiB", PAST) { chunk("x" * 100, (2**32) - 1) },
    bomb("a stack one too deep", PAST) do
      sealed(one_frame, rows(5, 131_073, 0 => ones(131_073), 1 => ones(131_073)))
    end,
    bomb("a bottomless stack", PAST, heavy: true) do
      sealed(one_frame, rows(5, 16 * MIB, 0 => ones(16 * MIB), 1 => ones(16 * MIB)))
    end,
    bomb("2^60 rows", PAST) { sealed(rows(2, 2**60, 0 => "\1")) },
    bomb("a string of 2 MiB", PAST) { sealed(strings("f" * 2 * MIB)) },
    bomb("a million pairs of metadata", PAST) { sealed(strings, rows(6, MIB, 1 => ones(MIB)), one_thread) },
    bomb("a long name for many methods", PAST) { sealed(strings("f" * MIB), rows(3, 1000, 0 => ones(1000))) },
    bomb("a long name for many threads", PAST, heavy: true) do
      sealed(strings("f" * MIB), rows(9, MIB, 0 => ones(MIB), 1 => ones(MIB), 4 => ones(MIB)))
    end,
    bomb("16 million methods", /memory budget/, heavy: true) do
      sealed(strings, rows(3, 16 * MIB, 0 => ones(16 * MIB)))
    end
  ].freeze

  # These only count a thread's calls. The other commands keep those that are open.
  COUNTERS = (ANALYSES - %w[top tree]).freeze
  FOLLOWERS = COMMANDS.reject { |_, name| COUNTERS.include?(name) }.freeze
  CALLS = [
    bomb("one open call too many", DEEP) { sealed(one_frame, one_thread, calls(131_073)) },
    bomb("calls that never return, in turns of two fibers", DEEP) do
      turns = "#{'@' * 50_000}#{FIBER.chr}" * 6
      columns = { 0 => turns, 1 => ones(turns.size), FIBER * 16 => "\1\0" * 3 }
      sealed(one_frame, one_thread, events(turns.size, columns))
    end,
    bomb("30 million calls that never return", DEEP, heavy: true) do
      sealed(one_frame, one_thread, calls(30_000_000))
    end
  ].freeze

  # These draw a fiber's calls again each time that it resumes. html would leave its lanes out.
  DRAWERS = COMMANDS.select { |command| (command & %w[chrome speedscope perfetto rt-view]).any? }.freeze
  TIMELINES = [
    bomb("300 switches between bottomless fibers", /timeline is far too large/) { deep_fibers(131_000, 300) },
    bomb("a million switches between fibers", /timeline is far too large/, heavy: true) do
      deep_fibers(200, MIB)
    end
  ].freeze

  # The reader drops such a chunk as damage, and reads on.
  MALFORMED = [
    bomb("a cyclic stack", /malformed \(a stack is its own caller\)/) do
      sealed(one_frame, rows(5, 1, 0 => "\0", 1 => "\1"))
    end,
    bomb("2^60 events", /malformed/) { sealed(one_frame, one_thread, events(2**60, 0 => "@", 1 => "\1")) },
    bomb("64 million lost entries", /malformed/) do
      sealed(one_thread) + sealed(sizes: [2**24] * 4, sequence: 2)
    end
  ].freeze

  SPEEDSCOPE = '{"shared":{"frames":[{"name":"f"}]},"profiles":[{"type":"sampled","unit":"none",'
  STACKPROF = '{"mode":"cpu","frames":{"1":{"name":"f"}},'
  PERF = "app 1 1.0: 1 cycles:\n"

  IMPORTS = [
    bomb("folded: a gzip bomb", UNZIPS, heavy: true) { endless("", "a;b 1\n") },
    bomb("folded: an endless line", /longer than/, heavy: true) { ("a;b 1\n" * 20_000) + ("a" * 80 * MIB) },
    bomb("folded: a bottomless stack", DEEP) { "#{'a;' * 140_000}a 1\n" },
    bomb("folded: a long name", /line 1: a name is longer/) { "a;#{'b' * 2 * MIB} 1\n" },
    bomb("folded: huge counts", /more than 2\^60/) { "a;b #{2**59}\n" * 3 },
    bomb("perf: a gzip bomb", UNZIPS, heavy: true) { endless(PERF, "\t1 f (a)\n\n#{PERF}") },
    bomb("perf: a bottomless stack", DEEP) { PERF + ("\t1 f (a)\n" * 140_000) },
    bomb("pprof: a gzip bomb just past the limit", UNZIPS) do
      endless(pprof, protobuf([[6, "sixteen letters!"]]), 4)
    end,
    bomb("pprof: a bottomless stack", DEEP) { pprof([4, [[1, 1]]], [2, [[1, ones(MIB)], [2, 1]]]) },
    bomb("pprof: a deep stack for many samples", /far more frames/, heavy: true) do
      pprof_of_many_lines([5, [[1, 1]]], *[[2, [[1, 1], [2, 1]]]] * 20_000)
    end,
    bomb("pprof: a long name for many lines", /far more text/) do
      pprof_of_many_lines([6, "f" * MIB], [5, [[1, 1], [2, 2]]])
    end,
    bomb("pprof: a long function for many lines", /far more text/, heavy: true) do
      pprof_of_many_lines([5, "\x08\1" * MIB])
    end,
    bomb("stackprof: a gzip bomb", UNZIPS, heavy: true) { endless("#{STACKPROF}\"raw\":[", "1,") },
    bomb("stackprof: a bottomless stack", DEEP) { "#{STACKPROF}\"raw\":[140000,#{'1,' * 140_000}1]}" },
    bomb("stackprof: a huge depth", /past the array's end/) { "#{STACKPROF}\"raw\":[#{2**62},1,1]}" },
    bomb("stackprof: a long name for many lines", /far more text/) do
      head = STACKPROF.sub('"f"', ("f" * MIB).inspect)
      Zlib.gzip("#{head}\"raw\":[500,#{'1,' * 500}1],\"raw_lines\":#{[*0..501]}}")
    end,
    bomb("speedscope: a gzip bomb", UNZIPS, heavy: true) { endless("#{SPEEDSCOPE}\"weights\":[", "1,") },
    bomb("speedscope: a bottomless stack", DEEP) do
      "#{SPEEDSCOPE}\"weights\":[1],\"samples\":[[#{'0,' * 140_000}0]]}]}"
    end,
    bomb("chrome: a gzip bomb", UNZIPS, heavy: true) { endless("[", '{"ph":"B","ts":1},') },
    bomb("chrome: a cyclic stack", /its own parents/) do
      '{"traceEvents":[],"stackFrames":{"1":{"parent":2},"2":{"parent":1}},"samples":[{"ts":1,"sf":1}]}'
    end,
    bomb("chrome: a bottomless stack", DEEP) { "[#{'{"ph":"B","ts":1},' * 140_000}]" },
    bomb("chrome: too many threads", /more than 100,000 threads/, heavy: true) do
      "[#{(0..100_000).map { |tid| %({"ph":"B","ts":1,"tid":#{tid}},) }.join}]"
    end,
    bomb("JSON: bottomless", /nested more than 1000/) { "[#{'{"a":' * MIB}" },
    bomb("JSON: an endless string", /longer than/, heavy: true) { "{\"a\":\"#{'a' * 80 * MIB}" }
  ].freeze
end
