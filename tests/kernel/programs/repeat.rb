# frozen_string_literal: true

# repeat.rb COUNT NAME: fails that many times to remove a directory, in a method called NAME_at_work.

require_relative "stage"

eval <<~RUBY, binding, __FILE__, __LINE__ + 1 # rubocop:disable Security/Eval
  def #{NAME}_at_work
    #{Integer(ARGV[0])}.times { remove_full_directory }
  end
RUBY

perform { send("#{NAME}_at_work") }
