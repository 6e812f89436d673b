# frozen_string_literal: true

# Two threads fill orders inside spans, with garbage, recursion, marks and a counter.

def fib(number)
  number < 2 ? number : fib(number - 1) + fib(number - 2)
end

def price(order)
  Rtrace.span("price") { fib(12 + (order % 4)) }
end

def render
  Array.new(300) { |row| "row #{row}" * 50 }
  GC.start(full_mark: false)
end

def checkout(order)
  Rtrace.span("checkout") do
    price(order)
    render
    sleep 0.002
  end
  Rtrace.mark("shipped") if (order % 5).zero?
  Rtrace.counter("orders", order)
end

workers = %w[north south].map do |name|
  Thread.new do
    Thread.current.name = name
    20.times { |order| checkout(order) }
  end
end
workers.each(&:join)
