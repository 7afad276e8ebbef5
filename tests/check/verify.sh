#!/usr/bin/env bash
# SCORIA_VERIFY ends the run at the node that has a planted fault, and blames none in a sound run.
source "$(dirname "$0")/../host/common.sh"
export SCORIA_VERIFY=1 GGML_NO_BACKTRACE=1

# blames PROGRAM FAULT OP NAME [TYPE]
blames() {
    ! PLANTED_FAULT=$2 "$build/tests/check/$1" &>"$output" || fail "the status is 0 with the fault $2"
    prints "^scoria: verify: $3 '$4' of graph 1 diverges from the reference .*: NMSE"
    prints "^  $3 '$4': ${5:-f32}"
    prints 'verify: 1 results diverged in 1 graphs'
    prints "^ +1 +1 +[^ ]+  $3\$"
}

blames faulty-graph raw-gates GATED_DELTA_NET delta
blames faulty-graph batched-experts MUL_MAT_ID experts
blames faulty-graph flat-acc ACC window
blames faulty-graph f16-sums MUL_MAT matmul
blames faulty-graph least-picks TOP_K picks i32

succeeds "$build/tests/check/faulty-graph"
prints 'verify: 0 results diverged'
prints '  ARGSORT, fused$'

echo "outliers and sums that cancel raise no alarm, and hide no fault"
succeeds "$build/tests/check/outlier-graph"
prints 'verify: 0 results diverged'
prints 'the CPU disagreed with 5 results'
prints '^ +2 +0 +[^ ]+  ADD, fused$'
blames outlier-graph gain MUL_MAT matmul
! PLANTED_FAULT=double-addend "$build/tests/check/outlier-graph" &>"$output" || fail "the status is 0"
prints "verify: ADD 'residual' of graph 1 diverges"

# passes TINY_MODEL GROUP
passes() {
    write_tiny_models "$1"
    succeeds scoria run llama-bench -m "$scratch/$1.gguf" -p 3 -n 2 -r 1 --no-warmup
    prints 'verify: 0 results diverged'
    never_prints 'diverges from'
    prints "^ +[0-9]+ +0 +[^ ]+  $2\$"
}

passes qwen35moe-moe 'GATED_DELTA_NET, fused'
passes deepseek4-moe 'CONT, fused'
