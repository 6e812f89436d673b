# frozen_string_literal: true

# Tiny methods that take turns in the same stack slots, millions of times a second.

require_relative "common"

def left_child(value)
  value.to_s.size
end

def right_child(value)
  [value].first
end

def left(value)
  left_child(value)
end

def right(value)
  right_child(value)
end

deadline = thread_clock + 1.5
while thread_clock < deadline
  index = 0
  while (index += 1) < 100_000
    left(index)
    right(index)
  end
end
report({})
