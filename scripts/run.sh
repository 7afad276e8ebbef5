#!/usr/bin/env bash
# run.sh BUILD: generates text from $MODEL and $PROMPT on Scoria, then prints the device and the speed.
source "$(dirname "$0")/common.sh"

[[ -z ${MODEL:-} || -f $MODEL ]] || die "MODEL=$MODEL is not a file"
model=${MODEL:-$("$root/scripts/default-model.sh" "$1/host/src")}
prompt=${PROMPT:-Why is the sky blue?}

# shellcheck source=/dev/null
source "$1/env.sh"
devices=$(llama-completion --list-devices 2>/dev/null | grep -E '^ +Scoria[0-9]+:') || {
    # The cause is the machine's, or else in how llama.cpp loads the plug-in.
    scoria devices >&2 && llama-completion --list-devices >&2
    die "llama.cpp has no Scoria device, so nothing was run"
}

log=$1/run.log
scoria run llama-completion --model "$model" --prompt "$prompt" --n-gpu-layers all --ctx-size 4096 \
    --single-turn --no-display-prompt --no-warmup --temp 0 --predict 96 --perf 2>"$log" </dev/null || {
    tail -n 20 "$log" >&2
    die "llama-completion failed; its whole log is in $log"
}

sed -E 's/^ +/device:     /; s/ \([0-9]+ MiB.*//' <<<"$devices"
sed -nE 's/.*prompt eval time.* ([0-9.]+) tokens per second.*/prompt:     \1 tokens a second/p
         s/.*  eval time.* ([0-9.]+) tokens per second.*/generation: \1 tokens a second/p' "$log"
