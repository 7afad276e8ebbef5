#!/usr/bin/env bash
# llama.cpp's test-llama-archs: tiny whole models match the CPU, and give the same bits after a reload.
source "$(dirname "$0")/common.sh"

device=$(device_in_architecture_table)
for architecture in $(architectures_of "${tiny_models[@]}"); do
    succeeds test_architecture "$architecture"
    grep -a '|' "$output"
    never_prints FAIL
    prints "$architectures_passed"
    for name in "${tiny_models[@]}"; do
        kind=${name##*-}
        kind=${kind/moe/MoE}
        [[ ${name%-*} != "$architecture" ]] || prints "\| *$architecture\|.*$device.*\| *${kind^}\|.*OK"
    done
done
