# Prints the program's page from man/, after its title, with the lines @SYNOPSIS@, @COMMANDS@, @FORMATS@ and
# @OPTIONS@ filled in, and @DOCDIR@ from the environment.

function roff(text) {
    return "\\&" replace(replace(replace(text, "\\", "\\e"), "-", "\\-"), "'", "\\(aq")
}

function print_synopsis(    at) {
    for (at = 1; at <= usages; at++)
        print ".SY " program "\n" roff(usage[at]) "\n.YS"
}

function print_words(list,    at, text) {
    for (at = 1; at <= words; at++) {
        if (word_list[at] != list)
            continue
        text = word_help[at]
        if (sub(/^app\./, "", text))
            text = substr(text, index(text, " ") + 1) " (*." substr(text, 1, index(text, " ") - 1) ")"
        print ".TP\n.B " word[at] "\n" roff(text)
    }
}

function print_options(    at, tag) {
    for (at = 1; at <= options; at++) {
        if (group[at] != group[at - 1] && group[at] != "Options")
            print ".SS " group[at]
        tag = (letter[at] == "" ? "" : "\\fB\\-" letter[at] "\\fR, ") "\\fB" roff("--" name[at]) "\\fR"
        if (value[at] != "")
            tag = tag (value[at] ~ /^\[/ ? "" : " ") "\\fI" roff(value[at]) "\\fR"
        print ".TP\n" tag "\n" roff(help[at])
    }
}

END {
    manual = replace(roff(ENVIRON["DOCDIR"] == "" ? "." : ENVIRON["DOCDIR"]), "/", "/\\:")
    print ".TH " toupper(program) " 1 " date " \"rtrace " version "\" \"rtrace manual\"\n.nr HY 0\n.nh\n.ad l"
    while ((getline line <(here "/man/" program ".1")) > 0) {
        if (line == "@SYNOPSIS@")
            print_synopsis()
        else if (line == "@COMMANDS@")
            print_words("Commands")
        else if (line == "@FORMATS@")
            print_words("Formats")
        else if (line == "@OPTIONS@")
            print_options()
        else
            print replace(line, "@DOCDIR@", manual)
    }
}
