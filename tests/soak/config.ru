# frozen_string_literal: true

# samples/rails, a span for each request, and two more actions. Every answer begins with the worker's pid.

require_relative "../../ruby/lib/rtrace"

# Middleware that answers /squares?COUNT and /compact.
class Churn
  SOURCE = "def sum(count) (1..count).sum { |item| Integer((item * item).to_s) } end"

  def initialize(app)
    @app = app
  end

  def call(env)
    case env["PATH_INFO"]
    when "/squares" then answer(sum_of_squares(Integer(env["QUERY_STRING"])))
    when "/compact" then answer(GC.compact && GC.stat(:compact_count))
    else @app.call(env)
    end
  end

  private

  # The code, its class and its thread are new each time, so a cache that never forgets will show.
  def sum_of_squares(count)
    calculator = Class.new
    calculator.class_eval(SOURCE, "sum#{count}.rb")
    Thread.new { Rtrace.span("sum to #{count}") { calculator.new.sum(count) } }.value
  end

  def answer(value)
    [200, { "content-type" => "text/plain" }, ["#{Process.pid} #{value}"]]
  end
end

use Rtrace::Rack
use Churn
app, = Rack::Builder.parse_file(File.expand_path("../../samples/rails/config.ru", __dir__))
run app
