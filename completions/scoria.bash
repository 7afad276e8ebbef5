# The subcommands and their options come from scoria's own help.
_scoria() {
    local word=${COMP_WORDS[COMP_CWORD]} subcommand=${COMP_WORDS[1]} choices=
    if ((COMP_CWORD == 1)); then
        choices=$("$1" --help | sed -nE 's/^  scoria ([-a-z]+) .*/\1/p' | sort -u)
    elif [[ $subcommand == run && $COMP_CWORD == 2 && $word != [-./~]* ]]; then
        choices=$(compgen -c -- "$word")
    elif [[ $word == -* && ($subcommand != run || $COMP_CWORD == 2) ]]; then
        choices=$("$1" "$subcommand" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[-a-z]+).*/\2/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _scoria scoria
