# frozen_string_literal: true

# Sleeps under names that would break a careless output.

require_relative "common"

def sleep_in(source, file)
  Thread.new { eval(source, TOPLEVEL_BINDING, file) } # rubocop:disable Security/Eval
end

sleep_in("sleep 0.5", "dir\e[2J/<a>;b\n.rb").name = "t\e]0;title\a<&\";\n"
sleep_in("def 計算; sleep 0.5; end; 計算".encode("Shift_JIS"), "sjis.rb")
sleep_in("def caf\u00e9; sleep 0.5; end; caf\u00e9".encode("ISO-8859-1"), "latin.rb")
sleep_in("def größe; sleep 0.5; end; größe", "größe.rb")
# No syntax gives a method such a name, but compiled code can be edited.
compiled = RubyVM::InstructionSequence.compile("def placeholder; sleep 0.5; end; placeholder",
                                               "edited.rb").to_binary
edited = compiled.gsub("placeholder", "a\0\e[1m<&\";\n")
Thread.new { RubyVM::InstructionSequence.load_from_binary(edited).eval }
(Thread.list - [Thread.current]).each(&:join)
report({})
