#!/usr/bin/env bash
# The plug-in that was built against v0.9.0, in llama.cpp v0.4.0.
source "$(dirname "$0")/common.sh"

model=$(default_model)
older=$("$scripts/host.sh" programs "" v0.4.0)/build/bin
report_is_right scoria report "$model" --llama-cpp "$older"
prints 'ggml 0\.23\.0'
succeeds scoria check --llama-cpp "$older" --seed 1 --cases 1 --strict
PATH=$older:$PATH "$here/logits.sh" "$model"
