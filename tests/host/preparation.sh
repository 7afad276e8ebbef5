#!/usr/bin/env bash
# A model's kernels are compiled and timed while it loads, and scoria tune adds rankings that later starts take.
source "$(dirname "$0")/common.sh"

write_tiny_models qwen35moe-moe
model=$scratch/qwen35moe-moe.gguf
export MESA_SHADER_CACHE_DIR=${MESA_SHADER_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}}
export SCORIA_TEST=prepare SCORIA_TUNING=on XDG_CACHE_HOME=$scratch/cache

# Prompts of 3, 7, 12 and 24 + 5 tokens in one context, each with two tokens after it. Keeps only what was
# logged after the load.
converse() {
    succeeds scoria run llama-batched-bench -v -m "$model" -c 256 -ub 24 -fa on -npp 3,7,12,29 -ntg 2 -npl 1
    cp "$output" "$scratch/whole"
    sed -n '/reserve took/,$p' "$scratch/whole" >"$output"
    prints 'scoria: a new graph of'
}

echo "nothing is left for a request"
converse
never_prints 'scoria: (compiled|self-tests took)'
grep -q "^scoria: preparing this model's kernels for " "$scratch/whole" || fail "nothing announced the wait"

echo "a later start announces nothing"
converse
! grep -q 'scoria: preparing' "$scratch/whole" || fail "a start with everything cached announced a wait"

echo "without preparing, requests compile"
SCORIA_PREPARE=off converse
prints 'scoria: compiled'

echo "scoria tune"
export SCORIA_PREPARE=off XDG_CACHE_HOME=$scratch/tuned
succeeds scoria tune "$model" --tokens 16
prints '^\[1/6\] batches of 1$'
prints '^\[6/6\] batches of 16$'
grep -q '^tuned-delta:' "$XDG_CACHE_HOME"/scoria/tuning/*.txt || fail "it kept no ranking"
SCORIA_PROFILE=1 succeeds scoria run llama-bench -m "$model" -p 12 -n 0 -r 1 --no-warmup
never_prints 'scoria: measured'

exits 2 scoria tune
prints 'tune needs a model'
exits 2 scoria tune "$model" --tokens 0
exits 1 scoria tune "$scratch/absent.gguf"
prints 'cannot load .*absent.gguf'
SCORIA_TUNING=off exits 1 scoria tune "$model"
prints 'SCORIA_TUNING is off'
XDG_CACHE_HOME=$here/prose.txt exits 1 scoria tune "$model"
prints 'cannot write to the cache folder'
