#!/usr/bin/env bash
# ops.sh sample|wide|fused|experts|delta|all [ARGS...]: llama.cpp's test-backend-ops on Scoria, with any further
# arguments.
source "$(dirname "$0")/common.sh"

# sample DENSITY MOST: of an op's n accepted cases, about DENSITY sqrt(n), up to MOST. The golden ratio spreads them
# without falling into step with the nested loops that made it. Cases with a large dimension take lavapipe too long.
sample() {
    awk -F '(' -v density="$1" -v most="$2" '
        function is_small(parameters,    numbers, count, i) {
            count = split(parameters, numbers, /[^0-9.]+/)
            for (i = 1; i <= count; i++) if (numbers[i] ~ /^[0-9]+$/ && numbers[i] + 0 > 4096) return 0
            return 1
        }
        is_small($2) { cases[$1, n[$1]++] = $0 }
        END {
            for (op in n) for (i = 0; i < n[op]; i++) {
                place = i * 0.6180339887 % 1
                if (place < density / sqrt(n[op]) && place < most / n[op]) print cases[op, i]
            }
        }'
}

# test_cases FILTER...: at least one case must run, and all that run must pass.
test_cases() {
    local status=0
    scoria run test-backend-ops test "$@" "${further[@]}" >"$scratch/log" 2>&1 || status=$?
    grep -avE 'not supported|: .{0,7}OK.{0,4}$' "$scratch/log" >"$output"
    [[ $status == 0 ]] || fail "test-backend-ops ended with status $status"
    never_prints 'failed its self-test|without a self-test'
    prints ' [1-9][0-9]*/[0-9]+ tests passed'
    $may_decline || ! grep -a 'not supported' "$scratch/log" >&2 || fail "a case is declined"
    grep -a 'tests passed' "$output"
}

# test_sample DENSITY MOST: in parts, since Linux limits an argument to 128 KiB.
test_sample() {
    local part
    accepted_cases | grep -vE "$wrong_on_the_cpu" | sample "$@" >"$scratch/cases"
    [[ -s $scratch/cases ]] || fail "no case is accepted"
    split --line-bytes=120K "$scratch/cases" "$scratch/part-"
    for part in "$scratch"/part-*; do
        test_cases -o "$(paste -sd , "$part")"
    done
}

# The support mode lists no case of several nodes. These are the quick ones that meet our fusions.
fused=ADD_ADD,ADD_RMS_NORM,RMS_NORM_MUL_ADD,ROPE_SET_ROWS,MUL_MAT_ADD,SSM_CONV_BIAS_SILU
fused+=,GATED_DELTA_NET_CACHE_FUSION,SILU_MUL,SIGMOID_MUL

# Three blocks of each weight format, and f16 with every expert in use.
experts='n_mats=4,n_used=2,b=0,m=64,n=16,|type_a=f16,.*,n_used=16,b=.,m=50,n=200,k=64,'

further=("${@:2}")
may_decline=true
case ${1:-} in
sample) test_sample 1 8 ;; # lavapipe takes seconds to compile each product and each attention
wide) test_sample 2 1000 ;;
fused) test_cases -o "$fused" ;;
experts) may_decline=false test_cases -o MUL_MAT_ID -p "$experts" ;;
delta) may_decline=false test_cases -o 'GATED_DELTA_NET,ACC,SET' ;;
all) test_cases ;;
*) fail "usage: ops.sh sample|wide|fused|experts|delta|all [ARGS...]" ;;
esac
