# frozen_string_literal: true

# Parks a thread at the bottom of each kind of frame, asleep or spinning, and prints their own backtraces.

require_relative "common"

BACKTRACES = Queue.new
SPIN = ARGV[0] == "spin"

def note(locations)
  BACKTRACES << [Thread.current.name, locations.reverse.map { |at| [at.label, at.path, at.lineno] }]
end

# Both on one line, so that the backtrace has the line that the thread stays on.
def park
  note(caller_locations(0)) && (SPIN ? (1 while SPIN) : sleep)
end

module Shop
  # Included.
  module Taxed
    def tax
      yield
    end

    def self.rate
      park
    end
  end

  # Prepended.
  module Audited
    def checkout
      super.itself
    end
  end

  # Has a method of each kind.
  class Cart
    include Taxed
    prepend Audited

    def self.load
      new.total
    end

    def total
      [1].each do
        tax do
          Taxed.rate
        end
      end
    end

    def checkout
      Integer("nothing")
    rescue ArgumentError
      begin
        raise "again"
      ensure
        park
      end
    end

    def match(text)
      text =~ /(a+)/ && [1].map { park }
    end

    def later
      proc { [1].each { park } }
    end

    def original
      park
    end
    alias nickname original

    define_method(:defined) { park }

    def evaluate
      eval("\n\npark", binding, "template.erb", 10) # rubocop:disable Style/EvalWithLocation
    end

    def ==(_other)
      park
    end

    def method_missing(_name)
      park
    end

    def respond_to_missing?(*)
      true
    end
  end

  # Inherits.
  class Basket < Cart
    def original
      super.itself
    end
  end
end

# A method so long that its lines are indexed in several blocks.
FILLER = Array.new(700) { |index| "value = value + #{index}" }
eval(["def long(value)", *FILLER, "park", *FILLER, "end"].join("\n"), binding, "long.rb", 1) # rubocop:disable Security/Eval

cart = Shop::Cart.new
loner = Object.new
def loner.only
  park
end

scenes = {
  "blocks" => -> { Shop::Cart.load },
  "handlers" => -> { cart.checkout },
  "match" => -> { cart.match("aa") },
  "closure" => -> { cart.later.call },
  "alias" => -> { cart.nickname },
  "super" => -> { Shop::Basket.new.original },
  "define_method" => -> { cart.defined },
  "eval" => -> { cart.evaluate },
  "operator" => -> { [cart].index(1) },
  "missing" => -> { cart.anything },
  "singleton" => -> { loner.only },
  "anonymous" => -> { Class.new { def hidden; park; end }.new.hidden }, # rubocop:disable Style/SingleLineMethods
  "class_body" => -> { TOPLEVEL_BINDING.eval("class Late; park; end", "late.rb", 1) },
  "builtin" => -> { 1.then { { a: 1 }.each_pair { park } } },
  "long" => -> { long(0) },
  "fiber" => -> { Enumerator.new { park }.next }
}
scenes.each do |name, scene|
  Thread.new do
    Thread.current.name = name
    scene.call
  end
end
Thread.current.name = "first"
Thread.new { report(Array.new(scenes.size + 1) { BACKTRACES.pop }.to_h) }
park
