#!/usr/bin/env bash
# scoria check catches each planted fault, names the parameter that decides it, and prints a command that repeats it.
source "$(dirname "$0")/../host/common.sh"

# check STATUS FAULT OPTION...
check() {
    exits "$1" env PLANTED_FAULT="$2" scoria check --backend "$build/tests/check/libfaulty-backend.so" --seed 1 "${@:3}"
}

check 0 raw-gates --op GATED_DELTA_NET --cases 12
prints '^### Warnings'
never_prints '^### Faults'
prints '^- all [0-9]+ failures have raw_gates=1; all [0-9]+ cases with raw_gates=0 pass$'
prints 'smallest case .GATED_DELTA_NET:raw_gates=1.'
check 1 raw-gates --case GATED_DELTA_NET:raw_gates=1 --strict

check 1 batched-experts --op MUL_MAT_ID --cases 6
prints '^- all [0-9]+ failures have tokens other than 1'
prints 'smallest case .MUL_MAT_ID:tokens=[23].'

check 1 f16-sums --op MUL_MAT --cases 8
prints '^- .*failures? ha(s|ve) scale.*; all [0-9]+ cases with scale=1 pass$'
prints 'smallest case .MUL_MAT:scale='

check 1 flat-acc --op ACC --cases 8
prints '^\*\*ACC: wrong values\*\*'
prints '^- all 4 failures have ne3=3; all 4 cases with ne3=1 pass$'
read -ra repeat < <(sed -nE 's/^- to repeat it: .(.*--case ACC:ne3=3).$/\1/p' "$output")
exits 1 env PLANTED_FAULT=flat-acc "${repeat[@]}"
succeeds "${repeat[@]}"

check 1 double-addend --case FUSED_MATMUL_BIAS
prints '^\*\*FUSED_MATMUL_BIAS: wrong values\*\*'
prints 'smallest case .FUSED_MATMUL_BIAS.: ADD has NMSE'

check 1 overrun --case SET:ne3=3
prints '^\*\*SET: stray writes\*\*'

echo "a buffer that can only be cleared to 0 raises no alarm"
check 0 clears-to-zero --case ACC

echo "a crash or a hang ends that case alone"
check 1 crash --op SET --cases 4
prints '^\| SET +\| +2 \| +0 \| +2 \| +2 \|'
prints 'smallest case .SET:ne3=3.: Aborted, after: .*a planted crash'
check 1 hang --case SET:ne3=3 --timeout 3
prints '^\*\*SET: hang\*\*'
prints 'no answer in 3 s'

echo "so does a failed graph, whose cause is in the report"
exits 1 env SCORIA_PROFILE="$scratch/absent/trace.json" scoria check --op ADD --cases 3 --seed 1 --jobs 1
prints '^\| ADD +\| +0 \| +(3 \| +2 \| +0|0 \| +2 \| +3) \|'
prints 'smallest case .*cannot write .*absent/trace.json'
