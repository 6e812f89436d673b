# frozen_string_literal: true

require "offline_test"
require "protobuf_wire"
require "zlib"

# The base of tests of imports: one small profile, written by hand in each format.
class ImportTest < OfflineTest
  include ProtobufWire

  STACKS = { "main;café;leaf" => 3, "main;café" => 2, "main;other work" => 5 }.freeze

  FOLDED = "main;café;leaf 1\nmain;café 2\nmain;other work 5\nmain;café;leaf 2\n"

  PERF = STACKS.flat_map { |stack, count| [stack] * count }.each_with_index.map do |stack, index|
    frames = stack.split(";").reverse.map { |name| "\t    55d0c0ffee #{name}+0x1f (/opt/my app/bin)\n" }
    "my app 2 41/42 [001] 7.00#{index}000:    1000000 cpu-clock:u: \n#{frames.join}\n"
  end.join

  STACKPROF = {
    "version" => 1.2, "mode" => "cpu", "interval" => 1000, "samples" => 10,
    "frames" => { "140000000000001" => { "name" => "main", "file" => "app.rb", "line" => 1, "samples" => 0 },
                  "2" => { "name" => "café", "file" => "app.rb", "samples" => 2 },
                  "3" => { "name" => "leaf", "file" => "<cfunc>", "line" => nil, "samples" => 3 },
                  "4" => { "name" => "other work", "samples" => 5 } },
    "raw" => [3, 140_000_000_000_001, 2, 3, 3, 2, 140_000_000_000_001, 2, 2, 2, 140_000_000_000_001, 4, 5]
  }.freeze

  FRAMES = { "frames" => ["main", "café", "leaf", "other work"].map { |name| { "name" => name } } }.freeze
  SAMPLED = { "shared" => FRAMES,
              "profiles" => [{ "type" => "sampled", "unit" => "none", "name" => "one",
                               "samples" => [[0, 1, 2], [0, 1], [0, 3]], "weights" => [3, 2, 5] }] }.freeze

  EVENTS = [["O", 0, 0], ["O", 1, 0], ["O", 2, 1], ["C", 2, 4], ["C", 1, 5], ["O", 3, 5], ["C", 3, 10],
            ["C", 0, 10]]
           .map do |type, frame, at|
    { "type" => type, "frame" => frame, "at" => at }
  end.freeze
  EVENTED = { "shared" => FRAMES,
              "profiles" => [{ "type" => "evented", "unit" => "nanoseconds", "events" => EVENTS }] }.freeze

  # Nanoseconds since 1970 are more than a double can hold.
  CHROME = <<~JSON
    {"traceEvents": [
    {"ph": "X", "pid": 7, "tid": 8, "name": "leaf", "ts": 1700000000000000.001, "dur": 0.003},
    {"ph": "E", "pid": 7, "tid": 8, "ts": 1700000000000000.010},
    {"ph": "B", "pid": 7, "tid": 8, "name": "main", "ts": 1700000000000000},
    {"ph": "X", "pid": 7, "tid": 8, "name": "café", "ts": 1700000000000000, "dur": 5e-3},
    {"ph": "X", "pid": 7, "tid": 8, "name": "other work", "ts": "1700000000000000.005", "dur": 0.005},
    {"ph": "M", "pid": 7, "tid": 8, "name": "thread_name", "args": {"name": "worker"}},
    {"ph": "M", "pid": 7, "name": "process_name", "args": {"name": "shop"}}
    ]}
  JSON

  TEXTS = { folded: FOLDED, perf: PERF, chrome: CHROME, stackprof: JSON.pretty_generate(STACKPROF),
            sampled: JSON.pretty_generate(SAMPLED), evented: JSON.pretty_generate(EVENTED) }.freeze

  # `types` are "name/unit", and each stack's values are its count times the factors. "leaf" is inlined.
  def pprof_bytes(types = ["samples/count"], factors = [1], packed: true, default: nil, more: [])
    strings = ["", "main", "café", "leaf", "other work", *types.flat_map { |type| type.split("/") }]
    list = lambda do |field, numbers|
      if packed
        [[field, numbers.map { |number| varint(number) }.join]]
      else
        numbers.map do |number|
          [field, number]
        end
      end
    end
    samples = [[30, 10], [20, 10], [40, 10]].zip(STACKS.values).map do |locations, count|
      [2, list.call(1, locations) + list.call(2, factors.map { |factor| factor * count })]
    end
    locations = { 10 => [1], 20 => [2], 30 => [3, 2], 40 => [4] }.map do |id, functions|
      [4, [[1, id], *functions.map { |function| [4, [[1, function], [2, 9]]] }]]
    end
    protobuf([*types.map { |type| [1, [1, 2].zip(type.split("/").map { |word| strings.index(word) })] },
              *samples, *locations, *(1..4).map { |id| [5, [[1, id], [2, id]]] },
              *strings.map { |string| [6, string] }, [14, strings.index(default) || 0], *more])
  end

  def every_format
    TEXTS.merge(pprof: pprof_bytes)
  end

  # A name that says nothing of the format.
  def save(content, name = "profile")
    File.binwrite(path(name), content.is_a?(String) ? content : JSON.generate(content))
    name
  end

  def import(content, name = "imported.rtf")
    FileUtils.rm_f(path(name))
    tool!("rt-convert", save(content), "--to", "rtf", "-o", name)
    name
  end

  def try(content, *options)
    tool("rt-convert", save(content), "--to", "folded", "-o", "-", *options)
  end

  def stacks_of(result)
    result.out.lines.to_h do |line|
      line.chomp.rpartition(" ").then do |stack, _, value|
        [stack, Integer(value)]
      end
    end
  end

  def assert_imports(expected, content, *options, warning: nil, label: nil)
    result = try(content, *options)
    assert_equal [0, expected], [result.status, stacks_of(result)], "#{label} #{result.err}"
    warning ? assert_match(warning, result.err) : assert_empty(result.err, label)
  end

  def assert_refuses(pattern, content, *options)
    assert_fails(pattern, "rt-convert", save(content), "--to", "folded", "-o", "-", *options)
  end

  def selves(*arguments)
    top(*arguments).transform_values(&:first).reject { |_, value| value.zero? }
  end
end
