#!/usr/bin/env bash
# llama.cpp's test-llama-archs: tiny whole models match the CPU, and give the same bits after a reload.
source "$(dirname "$0")/common.sh"

succeeds scoria devices
device=$(sed -nE 's/^[0-9]+: //p' "$output" | head -n 1)
for architecture in $(architectures_of "${tiny_models[@]}"); do
    succeeds test_architecture "$architecture"
    grep -a '|' "$output"
    never_prints FAIL
    for name in "${tiny_models[@]}"; do
        kind=${name##*-}
        kind=${kind/moe/MoE}
        [[ ${name%-*} != "$architecture" ]] || prints "\| *$architecture\|.*(Scoria0|${device%% *}).*\| *${kind^}\|.*OK"
    done
done
