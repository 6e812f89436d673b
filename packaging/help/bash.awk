# Prints completion for bash: help/complete.bash, with the program's own words filled in.

function print_kinds(    at, spellings) {
    for (at = 1; at <= options; at++) {
        spellings = (letter[at] == "" ? "" : "-" letter[at] " | ") "--" name[at]
        if (kind(at) != "none")
            print "            " spellings ") kind=" kind(at) " choices='" choices(at) "' ;;"
    }
}

END {
    for (at = 1; at <= options; at++)
        names = names " --" name[at]
    while ((getline line <(here "/help/complete.bash")) > 0) {
        line = replace(replace(line, "@PROGRAM@", program), "_PROGRAM", "_" replace(program, "-", "_"))
        line = replace(replace(line, "@OPTIONS@", trim(names)), "@COMMANDS@", listed("Commands"))
        if (line ~ /# @KINDS@/)
            print_kinds()
        else
            print replace(line, "@OPERAND@", runs_a_command() ? "command" : "file")
    }
}
