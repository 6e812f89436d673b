# frozen_string_literal: true

require "capture_script"
require "helper"

# The base of tests of rt-analyze and rt-convert: captures whose right answers can be worked out by hand.
class OfflineTest < ToolTest
  MS = CaptureScript::MS
  SUFFIXES = { "flamegraph" => ".svg", "folded" => ".folded", "pprof" => ".pb.gz", "chrome" => ".trace.json",
               "speedscope" => ".speedscope.json" }.freeze
  FORMATS = SUFFIXES.keys.freeze
  COMMANDS = %w[info verify top tree threads gc spans syscalls probes errors].freeze

  # Each name, and how every output should show it.
  HOSTILE_NAMES = {
    "nul\0byte" => 'nul\x00byte', "nul\0other" => 'nul\x00other', 'nul\x00byte' => 'nul\x5Cx00byte',
    "\e[31mred" => '\x1B[31mred', "<&\"'>" => "<&\"'>", "a;b" => "a;b", "two\nlines\r" => 'two\x0Alines\x0D',
    "bad\xFF" => 'bad\xFF', "bad\xFE" => 'bad\xFE', "]]>" => "]]>", "back\\slash" => "back\\slash",
    "</script><script>window.injected = 1</script>" => "</script><script>window.injected = 1</script>",
    "Thread 12" => "Thread 12", "\u202Egnp" => '\xE2\x80\xAEgnp',
    "caf\u00E9".encode("ISO-8859-1") => "caf\u00E9", "\u65E5\\".encode("Shift_JIS") => "\u65E5\\",
    "raw\xE9".b => 'raw\xE9', "m" * 300 => "m" * 300
  }.freeze

  # Writes the capture that the block describes to a CaptureScript, and returns its name.
  def capture(name = "app.rtf", **options, &block)
    script = CaptureScript.new(**options)
    script.instance_eval(&block)
    File.binwrite(path(name), tool!("script_capture", stdin_data: script.to_s, binmode: true).out)
    name
  end

  # Two processes. In all, 700 ms on a processor in 70 samples, and 3,000 ms of wall time.
  def shop_capture(name = "app.rtf")
    capture(name, meta: { "commit" => "abc123" }) do
      total = [at("<main>", "app.rb", 9), at("Shop::Cart#total", "shop/cart.rb", 12)]
      process(100, "ruby app.rb", namespace_pid: 1)
      thread(100, "main")
      sample(0, 300, total, count: 30)
      sample(300, 400, total + [c_method("Array#sum")], count: 10)
      sample(400, 450, total, state: :gc, count: 5)
      sample(450, 500, total, state: :runnable, count: 5)
      sample(500, 1000, [at("<main>", "app.rb", 10), c_method("Kernel#sleep")], state: :blocked, count: 50)
      thread(101, "worker")
      sample(0, 450, ["Worker#run"], state: :gvl_wait, count: 45)
      sample(450, 650, ["Worker#run", c_method("Array#sum")], count: 20)
      sample(650, 1000, ["Worker#run", c_method("Thread::Queue#pop")], state: :blocked, count: 35)
      process(200, "ruby child.rb")
      thread(200)
      sample(0, 50, [], count: 5)
      sample(50, 1000, [at("<main>", "child.rb", 3), c_method("IO#read")], state: :blocked, count: 95)
      process_exit(1000, 7)
      finish(1000)
    end
  end

  # 100 ms of 9 calls, with recursion, a pause, calls of no length and two interleaved fibers.
  def calls_capture(name = "calls.rtf")
    capture(name, period: 0) do
      call(0, 100, "main") do
        call(10, 40, "fib") { call(15, 30, "fib") { gc(20, 25) } }
        call(50, 50, "outer") { call(50, 50, "inner") }
        call(55, 90, c_method("Enumerator#next")) do
          fiber(60, 7)
          enter(60, "evens")
          fiber(65, 8)
          enter(65, "odds")
          fiber(72, 7)
          leave(75)
          fiber(75, 8)
          leave(80)
          fiber(80, 0)
        end
        call(90, 95, "fib")
      end
      finish(100)
    end
  end

  # 1,130 objects in 5 events, of which 107 stay alive, and 3 exceptions. Nothing else.
  def objects_capture(name = "objects.rtf")
    capture(name, period: 0, epoch: 10) do
      load = [at("<main>", "app.rb", 9), at("Cart.load", "cart.rb", 4)]
      alloc(1, "String", load, weight: 1000)
      alloc(2, "Cart", load + [c_method("Class#new")], weight: 10)
      raised(3, "KeyError", load + [c_method("Hash#fetch")])
      worker = thread(101, "worker")
      alloc(3, "String", ["Worker#run"], weight: 100)
      alloc(4, "Array", ["Worker#run"], weight: 10)
      2.times { raised(5, "IOError", ["Worker#run"]) }
      thread_exit(6)
      flush(10)
      on(1)
      alloc(15, "Array", [], weight: 10)
      retained(20, "String", ["Worker#run"], weight: 100, thread: worker)
      retained(20, "Cart", load + [c_method("Class#new")], weight: 7)
      finish(20)
    end
  end

  # 10 ms with every kind of event that a timeline shows, and spans that nest, cross and don't finish.
  def traced_capture(name = "traced.rtf")
    capture(name) do
      state(0, :cpu)
      span_begin(1, 1, "GET")
      span_begin(1, 2, "query")
      mark(2, "warm\e")
      log(3, "two\nlines </script> \xFF #{'long' * 20}")
      raised(4, "KeyError", ["Cart#total", c_method("Hash#fetch")])
      span_end(4, 2)
      [0.1, 1.0 / 3, -1e300, Float::NAN, Float::INFINITY, -Float::INFINITY].each do |value|
        counter(5, "queue", value)
      end
      span_begin(5, 3, "other fiber")
      gc(6, 7)
      state(8, :blocked)
      span_end(8, 1, name: "GET /cart")
      span_end(9, 3)
      span_begin(9, 1, "late")
      sample(0, 10, ["Cart#total"])
      finish(10)
    end
  end

  # The nth of HOSTILE_NAMES is a leaf for n ms.
  def hostile_capture
    capture("hostile.rtf", meta: { "k\e\"" => "v\n\xFF" }) do
      process(100, "ruby -e \e]0;title\a]]></script>\xFF")
      thread(100, "t\e[2J<\n")
      time = 0
      HOSTILE_NAMES.each_key.with_index(1) do |name, weight|
        sample(time, time += weight, ["<main>", at(name, "dir\e/<a>&;.rb")])
      end
      notice(time, "\e[2Jcleared")
      finish(time)
    end
  end

  # The values of one key, or of several, in each of the hashes.
  def pluck(rows, *keys)
    rows.map { |row| keys.one? ? row[keys.first] : row.values_at(*keys) }
  end

  # { name => [self, total] }, in the profile's unit. Functions with one name add up.
  def top(*arguments)
    analyze("top", *arguments, "-n", "0")["functions"].each_with_object({}) do |function, all|
      self_value, total = all.fetch(function["name"], [0, 0])
      all[function["name"]] = [self_value + function["self"], total + function["total"]]
    end
  end

  # { "root;leaf" => milliseconds }
  def stacks_in_ms(*arguments)
    folded(*arguments).to_h { |stack, value| [stack.join(";"), Rational(value, MS)] }
  end

  # Converts to a file, and returns its path.
  def convert(format, *arguments, name: "out")
    file = name + SUFFIXES.fetch(format)
    tool!("rt-convert", *arguments, "--to", format, "-o", file)
    path(file)
  end

  def chunk_starts(bytes)
    (0...bytes.size).select { |position| bytes[position, 4] == bytes[0, 4] }
  end

  # Changes a byte in the payload of the capture's nth chunk.
  def damage_chunk(name, number)
    bytes = File.binread(path(name))
    position = chunk_starts(bytes).fetch(number + 1) - 3
    bytes.setbyte(position, bytes.getbyte(position) ^ 0xff)
    File.binwrite(path(name), bytes)
  end

  def assert_fails(pattern, name, *arguments, **options)
    result = tool(name, *arguments, **options)
    assert_equal 2, result.status, result.err
    assert_match pattern, result.err
    assert_empty result.out
  end
end
