#!/usr/bin/env bash
# decoding.sh repeat|drafts|memory: runs test_decoding.c on the default model, or on a tiny hybrid one.
source "$(dirname "$0")/../host/common.sh"

if [[ $1 == repeat ]]; then
    model=$(default_model)
else
    write_tiny_models qwen35moe-moe
    model=$scratch/qwen35moe-moe.gguf
fi
"$build/tests/models/models-decoding" "$1" "$model"
