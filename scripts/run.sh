#!/usr/bin/env bash
# run.sh BUILD [CHECKOUT] [RELEASE]: builds what it takes to generate text from $MODEL and $PROMPT on Scoria, and does so.
source "$(dirname "$0")/common.sh"

[[ -z ${MODEL:-} || -f $MODEL ]] || die "MODEL=$MODEL is not a file"
prompt=${PROMPT:-Why is the sky blue?}

# The default model downloads while the compilers work.
converter=$("$root/scripts/host.sh" source "${@:2}")/src
if [[ -z ${MODEL:-} ]]; then
    "$root/scripts/default-model.sh" "$converter" >/dev/null &
fi
"$root/scripts/configure.sh" "$1" libraries "${@:2}"
cmake --build "$1"
[[ -n ${MODEL:-} ]] || wait $!
model=${MODEL:-$("$root/scripts/default-model.sh" "$converter")}

# shellcheck source=/dev/null
source "$1/env.sh"
log=$1/run.log
scoria run "$1/demo/generate" "$1/host/bin" "$model" "$prompt" 2>"$log" </dev/null || {
    tail -n 20 "$log" >&2
    die "nothing was generated; the whole log is in $log"
}
