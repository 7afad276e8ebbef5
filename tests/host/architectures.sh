#!/usr/bin/env bash
# llama.cpp's test-llama-archs: tiny whole models match the CPU, and give the same bits after a reload.
source "$(dirname "$0")/common.sh"

succeeds scoria run test-llama-archs --arch '^(llama|qwen35)$' --seed 1
prints '\| *llama\|.*Scoria0.*\| *Dense\|.*OK'
prints '\| *qwen35\|.*Scoria0.*\| *Dense\|.*OK'
prints 'all [0-9]+ test\(s\) passed'
grep -a '|' "$output"
