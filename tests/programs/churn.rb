# frozen_string_literal: true

# Makes methods by eval, runs each once and frees it, and compacts the heap. Method N lives in class N and
# file N, and calls the permanent method N % 7, so that a stale name shows as a mismatch.

require_relative "common"

7.times { |index| eval("def work_#{index}; count_to(6000); end", binding, __FILE__, __LINE__) } # rubocop:disable Security/Eval

deadline = thread_clock + Float(ARGV[0])
number = 100_000
while thread_clock < deadline
  number += 1
  source = "class Made#{number}; def made_#{number}; [1].each { work_#{number % 7} }; end; end"
  eval(source, TOPLEVEL_BINDING, "file_#{number}.rb") # rubocop:disable Security/Eval
  Object.send(:remove_const, "Made#{number}").new.send("made_#{number}")
  GC.start(full_mark: (number % 40).zero?) if (number % 8).zero?
  GC.compact if (number % 200).zero? && GC.respond_to?(:compact)
end
report(methods: number - 100_000)
