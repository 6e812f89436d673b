# Prints completion for zsh.

function quoted(text) {
    return "'" replace(text, "'", "'\\''") "'"
}

function escaped(text) {
    return replace(replace(replace(replace(text, "\\", "\\\\"), "[", "\\["), "]", "\\]"), ":", "\\:")
}

function action(option) {
    if (kind(option) == "choice")
        return "(" choices(option) ")"
    if (kind(option) == "list")
        return "_sequence compadd - " choices(option)
    return kind(option) == "file" ? "_files" : kind(option) == "pid" ? "_pids" : " "
}

# `joint` says where the value may be: after =, or right after the letter.
function print_option(option, spelling, joint,    argument) {
    if (value[option] ~ /^\[/)
        argument = "::" escaped(value[option]) ": "
    else if (value[option] != "")
        argument = ":" escaped(value[option]) ":" action(option)
    joint = value[option] == "" ? "" : value[option] ~ /^\[/ ? "=-" : joint
    print "    " quoted("*" spelling joint "[" escaped(help[option]) "]" argument) " \\"
}

END {
    print "#compdef " program "\n"
    if (listed("Commands") != "") {
        print "local -a rt_commands=("
        for (at = 1; at <= words; at++)
            print "    " quoted(word[at] ":" word_help[at])
        print ")"
    }
    print "_arguments -s -S \\"
    for (at = 1; at <= options; at++) {
        if (letter[at] != "")
            print_option(at, "-" letter[at], "+")
        print_option(at, "--" name[at], "=")
    }
    if (listed("Commands") != "")
        print "    '1:command:{_describe command rt_commands}' \\"
    print runs_a_command() ? "    '(-)1:command:_command_names -e' '*::argument:_normal'" : "    '*:file:_files'"
}
