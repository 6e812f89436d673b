# frozen_string_literal: true

# A small shop that is slow in four ways: arithmetic, garbage, a C library and waiting.
#   ruby samples/shop.rb [SECONDS]

require "erb"
require "json"
require "zlib"

# Takes orders.
module Shop
  Item = Struct.new(:name, :price, :quantity)

  # Prices items the slow way.
  class Cart
    attr_reader :items

    def self.load(json)
      new(JSON.parse(json).map { |row| Item.new(*row.values_at("name", "price", "quantity")) })
    end

    def initialize(items)
      @items = items
    end

    def total
      items.sum { |item| item.price * item.quantity * discount(item) }
    end

    # Looks through the whole cart for each item.
    def discount(item)
      items.count { |other| other.price == item.price } > 2 ? 0.9 : 1
    end
  end

  # Makes a lot of short-lived strings.
  class Invoice
    TEMPLATE = ERB.new(<<~HTML)
      <% @cart.items.each do |item| %><tr><%= row(item) %></tr><% end %>
      <p>Total: <%= @cart.total.round(2) %></p>
    HTML

    def initialize(cart)
      @cart = cart
    end

    def render
      TEMPLATE.result(binding)
    end

    def row(item)
      item.to_a.map do |field|
        "<td>#{ERB::Util.html_escape(field.to_s.split.map(&:capitalize).join(' '))}</td>"
      end.join
    end
  end

  # Compresses in C, then waits for a pretend network.
  module Mailer
    def self.deliver(html)
      Zlib::Deflate.deflate(html * 20, Zlib::BEST_COMPRESSION)
      sleep 0.005
    end
  end

  def self.checkout(order)
    Mailer.deliver(Invoice.new(Cart.load(order)).render)
  end
end

order = JSON.generate(Array.new(250) do |index|
  { name: "a fine item #{index}", price: index % 90, quantity: 2 }
end)
deadline = Time.now + Float(ARGV.fetch(0, 3))
workers = Array.new(2) do |index|
  Thread.new do
    Thread.current.name = "worker #{index + 1}"
    (1..).find { Shop.checkout(order) && Time.now > deadline }
  end
end
puts "#{workers.sum(&:value)} orders served"
