# Reads a program's --help, as base/options.c prints it, for the other scripts here.
#   usage[1..usages]      the lines of usage, after the program's name
#   word[1..words]        the commands or formats, with word_list (its title) and word_help
#   name[1..options]      the options, with letter, value (its placeholder), help and group (its title)

/^(Usage: |       )rt-/ && !title {
    sub(/^(Usage:)? *rt-[a-z]* /, "")
    usage[++usages] = $0
    next
}

/^[A-Z].*:$/ && previous == "" {
    title = substr($0, 1, length($0) - 1)
}

{ previous = $0 }

/^  (-[A-Za-z], |    )--[a-z]/ {
    group[++options] = title
    letter[options] = /^  -/ ? substr($0, 4, 1) : ""
    rest = substr($0, 9)
    name[options] = take("^[a-z0-9-]+")
    value[options] = trim(take("^( |\\[)[^ ]+"))
    help[options] = trim(rest)
    next
}

/^        / && options {
    help[options] = help[options] " " trim($0)
    next
}

/^  [a-z]/ && (title == "Commands" || title == "Formats") {
    word_list[++words] = title
    word[words] = $1
    $1 = ""
    word_help[words] = trim($0)
}

END {
    if (!usages || !options) {
        print "can't find the usage and the options in " program " --help" >"/dev/stderr"
        exit 1
    }
}

function trim(text) {
    gsub(/^ +| +$/, "", text)
    return text
}

# Removes the first match from `rest`, with all before it, and returns it.
function take(pattern,    found) {
    if (!match(rest, pattern))
        return ""
    found = substr(rest, RSTART, RLENGTH)
    rest = substr(rest, RSTART + RLENGTH)
    return found
}

# Awks differ on backslashes in gsub's replacement.
function replace(text, old, new,    at, done) {
    while ((at = index(text, old))) {
        done = done substr(text, 1, at - 1) new
        text = substr(text, at + length(old))
    }
    return done text
}

function listed(list,    at, all) {
    for (at = 1; at <= words; at++)
        if (word_list[at] == list)
            all = all " " word[at]
    return trim(all)
}

# The words that an option takes, if its placeholder or its help lists them.
function choices(option,    found, all) {
    if (value[option] ~ /^[a-z]+\|/)
        return replace(value[option], "|", " ")
    if (value[option] == "FORMAT")
        return listed("Formats")
    if (value[option] !~ /^(NAME|MODE|WHAT,\.\.\.)$/)
        return ""
    rest = help[option]
    while ((found = take("[a-z-]+, [a-z-]+(, [a-z-]+)+( or [a-z-]+)?")) != "")
        all = all " " replace(replace(found, " or ", " "), ",", "")
    return trim(all)
}

# What to offer for an option's value: none (it takes none), choice, list, file, pid or text.
function kind(option) {
    if (value[option] == "" || value[option] ~ /^\[/)
        return "none"
    if (choices(option) != "")
        return value[option] ~ /,/ ? "list" : "choice"
    # The other programs' pids are those in a capture.
    if (value[option] == "PID" && runs_a_command())
        return "pid"
    return value[option] ~ /^(FILE|OUT)$/ ? "file" : "text"
}

function runs_a_command(    at) {
    for (at = 1; at <= usages; at++)
        if (index(usage[at], "-- COMMAND"))
            return 1
    return 0
}
