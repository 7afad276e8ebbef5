#!/usr/bin/env bash
# A choice between kernels is measured once and cached. A damaged or unwritable cache costs a new measurement.
source "$(dirname "$0")/common.sh"

write_tiny_models qwen35-dense
export MESA_SHADER_CACHE_DIR=${MESA_SHADER_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}}
export SCORIA_TUNING=on SCORIA_PROFILE=1 XDG_CACHE_HOME=$scratch/cache

run_prompt() {
    succeeds scoria run llama-bench -m "$scratch/qwen35-dense.gguf" -p 24 -n 0 -r 1 --no-warmup
    prints 'graph of [0-9]+ nodes: [0-9]+ dispatches, [0-9]+ barriers'
}

measures() {
    run_prompt
    prints 'measured delta:.*: delta_[a-z]+_[0-9]+ [0-9.]+ us, delta_'
}

measures_nothing() {
    run_prompt
    never_prints 'scoria: measured'
}

SCORIA_TUNING=off measures_nothing
measures
measures_nothing

echo "a changed choice fails its checksum, and a torn last line does not spoil the next"
sed -i -E 's/ delta_/ delta_tokens_2,delta_/' "$XDG_CACHE_HOME"/scoria/tuning/*.txt
truncate --size -1 "$XDG_CACHE_HOME"/scoria/tuning/*.txt
measures
measures_nothing

echo "a cache that cannot be made"
XDG_CACHE_HOME=$here/prose.txt measures
