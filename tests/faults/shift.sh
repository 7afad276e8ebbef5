#!/usr/bin/env bash
# A context shift on a full card, whose status llama.cpp drops: it is right, or the program stops and says why.
source "$(dirname "$0")/../host/common.sh"

write_tiny_models llama-dense
export SCORIA_MEMORY_LIMIT=400 GGML_NO_BACKTRACE=1
shift_context=("$build/tests/faults/shift-context" "$scratch/llama-dense.gguf")

echo "the shift's own compute buffer does not fit"
exits "$status_without_shift_buffer" "${shift_context[@]}" 64
prints "$message_without_shift_buffer"

# The buffer takes 32 MiB, so these leave room for none or for a part of Scoria's own memory.
for free_mib in 33 36 44; do
    echo "$free_mib MiB are free"
    succeeds "${shift_context[@]}" $((free_mib * 1024))
done
