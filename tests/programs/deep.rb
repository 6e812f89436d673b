# frozen_string_literal: true

# Recurses to the given depth, and there spins, then sleeps, in a method with a 300-byte name.

require_relative "common"

LONG_NAME = "leaf_#{'x' * 295}"
eval("def #{LONG_NAME}; burn(0.3); sleep 0.3; end", binding, __FILE__, __LINE__) # rubocop:disable Security/Eval

def descend(depth)
  depth > 1 ? descend(depth - 1) : send(LONG_NAME)
end

descend(Integer(ARGV[0]))
report({})
