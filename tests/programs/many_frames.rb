# frozen_string_literal: true

# Comes to rest with every kind of frame and name on its threads' stacks, prints a line, and ends with its
# input.

# The frames.
module Shop
  # Those of the main thread.
  class Cart
    def self.load
      new.total
    end

    def total
      "total" =~ /t/
      [1].each { [2].map { rescued } }
    end

    def rescued
      raise "caught"
    rescue RuntimeError
      ensured
    end

    def ensured
      Integer("none")
    ensure
      defined
    end

    define_method(:defined) { evaluated }

    def evaluated
      eval("proc { long }", binding, __FILE__, __LINE__).call
    end

    # Its table of lines has an index of several blocks.
    class_eval(["def long", *Array.new(150) { |line| "n = #{line}.succ" }, "odd(n)", "end"].join("\n"))

    def odd(_count)
      Class.new { class_eval("def run; yield; end", __FILE__, __LINE__) }.new.run do
        object = Object.new
        object.instance_eval("def \u3042(&block) block.call end".encode("EUC-JP"))
        object.send(object.singleton_methods.first) { 2.times { Shop.rest } }
      end
    end
  end

  def self.descend(depth)
    depth.zero? ? sleep : descend(depth - 1)
  end

  def self.rest
    threads = [Thread.new { Fiber.new { sleep }.resume }, Thread.new { Queue.new.pop },
               Thread.new { descend(6000) }]
    threads.first.name = "caf\u00e9"
    Thread.pass until threads.all?(&:stop?)
    $stdout.syswrite("\n")
    $stdin.read
    exit!
  end
end

if RUBY_VERSION >= "3.1"
  Warning[:experimental] = false
  Ractor.new { sleep }
end
GC.start
Shop::Cart.load
