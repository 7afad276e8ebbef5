#!/usr/bin/env bash
# trained_moe.sh verify|check|logits: a trained mixture of experts in Q4_K_M. Unlike random weights, it has
# outliers among its activations, sums that cancel and near ties in its routers.
source "$(dirname "$0")/../host/common.sh"

granite() {
    "$here/../../scripts/model.sh" "$build/host/src" granite-3.1-1b-a400m-instruct "$1"
}
model=$(granite Q4_K_M)

# verifies PROMPT TOKENS ARGUMENT...
verifies() {
    succeeds env SCORIA_VERIFY=1 scoria run llama-completion -m "$model" -p "$1" -n "$2" -c 256 -no-cnv \
        --temp 0 --no-warmup "${@:3}"
    prints 'verify: 0 results diverged'
    prints 'the CPU disagreed with [1-9][0-9]* results'
}

# checks DEVICE TOKENS SEED
checks() {
    echo "$1, $2 tokens, seed $3"
    succeeds scoria check --model "$model" --device "$1" --tokens "$2" --seed "$3" --timeout 1200
    # No node is wrong, declined, crashed or unchecked. The CPU gets warnings: its bits depend on the batch.
    prints '^\| All +\| +[0-9]{2,} (\| +0 ){3}\| +[0-9]+ \| +0 \|$'
}

case $1 in
verify)
    verifies "The capital of France is" 8
    prints 'Paris'
    # Above 8 tokens the GEMM kernels run.
    verifies "$(head --bytes 100 "$here/prose.txt")" 2 -fa on
    verifies "$(head --bytes 100 "$here/prose.txt")" 2 -fa off
    ;;
check)
    for device in CPU Scoria0; do
        checks $device 9 1
        checks $device 4 2
        checks $device 33 3
    done
    ;;
logits)
    "$here/logits.sh" "$(granite f16)" "$model"
    ;;
*) fail "there is no part '$1'" ;;
esac
