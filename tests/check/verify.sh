#!/usr/bin/env bash
# SCORIA_VERIFY points at the node that has a planted fault, and at none in a sound run.
source "$(dirname "$0")/../host/common.sh"
export SCORIA_VERIFY=1

# blames FAULT OP NAME [TYPE GROUP]
blames() {
    succeeds env PLANTED_FAULT="$1" "$build/tests/check/faulty-graph"
    prints "verify: $2 '$3' of graph 1 is the first to diverge from the CPU: NMSE"
    prints "^  $2 '$3': ${4:-f32}"
    prints 'verify: 1 results diverged in 1 graphs'
    prints "^ +1 +1 +[^ ]+  ${5:-$2}\$"
}

blames raw-gates GATED_DELTA_NET delta
blames batched-experts MUL_MAT_ID experts
blames flat-acc ACC window
blames f16-sums MUL_MAT product
blames least-picks TOP_K picks i32 'CONT, fused'

succeeds "$build/tests/check/faulty-graph"
prints 'verify: 0 results diverged'
prints '  ARGSORT, fused$'

# passes TINY_MODEL GROUP
passes() {
    write_tiny_models "$1"
    succeeds scoria run llama-bench -m "$scratch/$1.gguf" -p 3 -n 2 -r 1 --no-warmup
    prints 'verify: 0 results diverged'
    never_prints 'is the first to diverge'
    prints "^ +[0-9]+ +0 +[^ ]+  $2\$"
}

passes qwen35moe-moe 'GATED_DELTA_NET, fused'
passes deepseek4-moe 'CONT, fused'
