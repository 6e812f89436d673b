# frozen_string_literal: true

# Seeded folded text: distinct stacks 30 to 60 deep, in no order.
class StackShapes
  NAMES = 5000
  DEPTHS = (30..60).freeze

  def initialize
    @random = Random.new(1)
    @names = Array.new(NAMES) { |index| "Shop::Model#{index / 20}##{'step_' * @random.rand(4)}#{index}" }
  end

  # Every frame is drawn at random, so next to nothing is shared: the most that such stacks can cost.
  def unshared(count)
    count.times { yield line(@names.sample(@random.rand(DEPTHS), random: @random).join(";")) }
  end

  # Each stack leaves an earlier one, and goes on through any functions at all.
  def branching(count, &block)
    grow(count, block) do |stack|
      depth = @random.rand(DEPTHS)
      kept = stack.first(depth - 1 - (24 * (@random.rand**2)).floor)
      kept + @names.sample(depth - kept.size, random: @random)
    end
  end

  # As in an application: each function has a few callees, and stacks differ in their last frames.
  def application(count, &block)
    callees = @names.to_h { |name| [name, @names.sample(8, random: @random)] }
    grow(count, block) do |stack|
      depth = (stack.size + @random.rand(-3..3)).clamp(DEPTHS)
      kept = stack.first(depth - @random.rand(1..4))
      kept << callees[kept.last].sample(random: @random) while kept.size < depth
      kept
    end
  end

  private

  # The block makes a stack from an earlier one.
  def grow(count, output)
    stacks = [@names.first(45)]
    seen = {}
    while seen.size < count
      stack = yield stacks.sample(random: @random)
      text = stack.join(";")
      next if seen[text]

      stacks << (seen[text] = stack)
      output.call(line(text))
    end
  end

  # Most stacks are rare, and a few are hot.
  def line(text)
    "#{text} #{(1 / (@random.rand + 0.001)).ceil}\n"
  end
end
