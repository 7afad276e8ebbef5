# The subcommands and their options come from scoria's own help.
function __scoria_options
    set --local words (commandline -opc)
    $words[1] $words[2] --help 2>/dev/null | string replace --filter --regex '^  (?:-., )?(--[-a-z]+).*' '$1'
end

complete -c scoria -f -n 'test (count (commandline -opc)) = 1' \
    -a "(scoria --help | string replace --filter --regex '^  scoria ([-a-z]+) .*' '\$1')"
complete -c scoria -n '__fish_seen_subcommand_from run' -a '(__fish_complete_subcommand --fcs-skip=2)'
complete -c scoria -n 'test (count (commandline -opc)) -gt 1; and not __fish_seen_subcommand_from run' -a '(__scoria_options)'
