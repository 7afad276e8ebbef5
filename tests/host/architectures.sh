#!/usr/bin/env bash
# llama.cpp's test-llama-archs: tiny whole models match the CPU, and give the same bits after a reload.
source "$(dirname "$0")/common.sh"

succeeds scoria run test-llama-archs --arch "$(architectures_of "${tiny_models[@]}")" --seed 1
for name in "${tiny_models[@]}"; do
    kind=${name##*-}
    kind=${kind/moe/MoE}
    prints "\| *${name%-*}\|.*Scoria0.*\| *${kind^}\|.*OK"
done
prints 'all [0-9]+ test\(s\) passed'
grep -a '|' "$output"
