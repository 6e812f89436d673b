# shellcheck shell=bash
# Completion of @PROGRAM@. It uses the bash-completion package if that is loaded, and doesn't need it.
_PROGRAM() {
    local options='@OPTIONS@' commands='@COMMANDS@' operand='@OPERAND@'
    local current=${COMP_WORDS[COMP_CWORD]} kind='' choices='' ended='' before='' word index

    # Bash splits --name=VALUE and A:B into three words each.
    for ((index = 1; index < COMP_CWORD; index++)); do
        word=${COMP_WORDS[index]}
        if [[ $word == [=:] ]]; then
            kind=${kind:-text}
        elif [[ $kind ]]; then
            kind=''
        elif [[ $ended || $word != -?* ]]; then
            commands=''
            [[ $operand != command ]] || break
        else
            case $word in
            --) ended=yes ;;
            # @KINDS@
            esac
        fi
    done
    [[ ! $kind || $current != = ]] || current=''

    if [[ $kind ]]; then
        :
    elif ((index == COMP_CWORD)) && [[ ! $ended && $current == -* ]]; then
        kind=choice choices=$options
    elif [[ $commands ]]; then
        kind=choice choices=$commands
    elif [[ $operand == command ]] && declare -F _command_offset >/dev/null; then
        _command_offset "$index"
        return
    elif ((index == COMP_CWORD)); then
        kind=$operand
    else
        kind='file'
    fi

    COMPREPLY=()
    case $kind in
    pid) choices=$(cd /proc 2>/dev/null && echo [0-9]*) ;;
    list) before=${current%"${current##*,}"} ;;
    esac
    case $kind in
    file) compopt -o default ;;
    command) while read -r word; do COMPREPLY+=("$word"); done < <(compgen -c -- "$current") ;;
    choice | list | pid)
        for word in $choices; do
            [[ $before$word != "$current"* ]] || COMPREPLY+=("$before$word")
        done
        ;;
    esac
}
complete -F _PROGRAM @PROGRAM@
