#!/usr/bin/env bash
# SCORIA_VERIFY points at the node that has a planted fault, and at none in a sound run.
source "$(dirname "$0")/../host/common.sh"
export SCORIA_VERIFY=1

# blames FAULT OP NAME
blames() {
    succeeds env PLANTED_FAULT="$1" "$build/tests/check/faulty-graph"
    prints "verify: $2 '$3' of graph 1 is the first to diverge from the CPU: NMSE"
    prints "^  $2 '$3': f32"
    prints 'verify: 1 results diverged in 1 graphs'
    prints "^ +1 +1 +[^ ]+  $2\$"
}

blames raw-gates GATED_DELTA_NET delta
blames batched-experts MUL_MAT_ID experts
blames flat-acc ACC window
blames f16-sums MUL_MAT product

succeeds "$build/tests/check/faulty-graph"
prints 'verify: 0 results diverged'

write_tiny_models qwen35moe-moe
succeeds scoria run llama-bench -m "$scratch/qwen35moe-moe.gguf" -p 3 -n 2 -r 1 --no-warmup
prints 'verify: 0 results diverged'
never_prints 'is the first to diverge'
prints '^ +[0-9]+ +0 +[^ ]+  GATED_DELTA_NET, fused$'
