#!/usr/bin/env bash
# In a version that Scoria has not seen, each op is compared once with that ggml's CPU backend.
source "$(dirname "$0")/common.sh"

# The log goes apart, or it would break into the rows.
list_support() {
    "$@" test-backend-ops support -b Scoria0 --output csv 2>"$output" | grep -v '"SOFT_MAX_BACK",.*max_bias=8'
}

echo "an unchanged op is accepted in every case, unless the CPU backend cannot compute it"
list_support env >"$scratch/pinned"
list_support altered >"$scratch/unseen"
prints "ROPE has an NMSE of .* from ggml 0.29.1's CPU backend"
diff "$scratch/pinned" "$scratch/unseen" || fail "other cases are accepted"

echo "the verdicts are cached"
succeeds altered test-backend-ops support -b Scoria0 -o ROPE,RMS_NORM
prints 'Backend [0-9]+/[0-9]+: Scoria0'
never_prints 'has an NMSE'

echo "whole models give the CPU's logits"
succeeds altered test-llama-archs --seed 1 --arch '^qwen35$' -b Scoria0
prints "$architectures_passed"
never_prints 'is declined'

# The first has a float64 reference, the second is a function of GLU, and the third is computed on the device.
for op in RMS_NORM SWIGLU ROPE; do
    echo "$op is declined where it has changed, and the model follows the change"
    rm -r "$scratch/cache"
    succeeds altered ALTERED_OP=$op test-backend-ops support -b Scoria0 -o $op,GEGLU --output csv
    prints "^scoria: $op is declined, since ggml 0.29.1's CPU backend computes it differently"
    never_prints "^\"Scoria0\",\"$op\",.*,\"1\","
    prints '^"Scoria0","GEGLU",.*,"1",'
    succeeds altered ALTERED_OP=$op test-llama-archs --seed 1 --arch '^llama$' -b Scoria0
    prints "$architectures_passed"
done

echo "the fork's modes are declined where the CPU backend ignores them"
for mode in raw_gates rows_mode; do
    exits 1 altered scoria check --case GATED_DELTA_NET:$mode=1
    prints "computes it differently"
done
succeeds altered scoria check --case GATED_DELTA_NET:kda=1
