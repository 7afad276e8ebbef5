#!/usr/bin/env bash
# Writes a tiny Qwen3.5 and runs test_model.c on it.
source "$(dirname "$0")/../host/common.sh"

write_tiny_models qwen35-dense
"$build/tests/delta/delta-model" "$scratch/qwen35-dense.gguf"
