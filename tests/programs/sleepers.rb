# frozen_string_literal: true

# Two threads that sleep for two seconds.

require_relative "common"

sleep 0.1
%w[one two].map { |name| named_thread(name) { sleep 2 } }.each(&:join)
sleep 0.1
report({})
