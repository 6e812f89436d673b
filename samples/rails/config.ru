# frozen_string_literal: true

# A Rails app in one file, with four actions that are slow for four different reasons. See docs/rails.md.

require "rails"
require "action_controller/railtie"
require "securerandom"

# The application and its routes.
class Shop < Rails::Application
  config.root = __dir__
  config.eager_load = true
  config.cache_classes = true
  config.api_only = true
  config.logger = Logger.new($stderr)
  config.log_level = :warn
  config.secret_key_base = SecureRandom.hex(64)

  routes.append do
    %w[ping prices export shipping stock].each { |action| get action, to: "shop##{action}" }
  end
end

# Each answer is the pid of the worker that gave it.
class ShopController < ActionController::API
  def ping
    answer
  end

  # CPU: arithmetic in Ruby.
  def prices
    (1..2_000_000).sum { |item| item * item % 97 }
    answer
  end

  # GC: a buffer for each row, so large that every few rows set off a collection.
  def export
    100.times { |row| String.new(capacity: 16 << 20) << "row #{row}\n" }
    answer
  end

  # IO: reads from a slow program through a pipe.
  def shipping
    IO.popen(%w[sleep 0.2], &:read)
    answer
  end

  # The GVL: five waits of a millisecond, like queries to a cache. After each, the thread needs the GVL back.
  def stock
    5.times { sleep 0.001 }
    answer
  end

  private

  def answer
    render plain: Process.pid.to_s
  end
end

Shop.initialize!
run Shop
