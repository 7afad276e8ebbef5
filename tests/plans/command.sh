#!/usr/bin/env bash
# scoria plan: its output, a device's own description, and its errors.
source "$(dirname "$0")/../host/common.sh"

write_tiny_models llama-dense
model=$scratch/llama-dense.gguf
h100=$(dirname "$0")/h100.caps

echo "a described device needs no Vulkan driver"
VK_DRIVER_FILES=/nonexistent succeeds scoria plan "$model" --for "$h100" --tokens 16
prints '^a prompt of 16 tokens on NVIDIA H100'
prints '^plan of [0-9]+ nodes: [0-9]+ dispatches, [0-9]+ levels'
prints "^ +[0-9]+ [a-zA-Z0-9_]+ [0-9]+x[0-9]+x[0-9]+ FLASH_ATTN_EXT.* '"
prints "^ +reads +262144 B at 0x[0-9a-f]+ 'blk.0.attn_q.weight'" # 256 x 256 floats
prints '^ +writes +[0-9]+ B at arena\+0x'

echo "a device's description gives the plan of the device itself"
scoria plan --describe >"$scratch/own.caps"
scoria plan "$model" >"$scratch/own.txt"
succeeds scoria plan "$model" --for "$scratch/own.caps"
cmp "$output" "$scratch/own.txt" || fail "the plans differ"

echo "the token's plan is the one that runs after such a prompt"
totals=$(sed -nE 's/^plan of .*: ([0-9]+ dispatches, [0-9]+) levels.*/\1/p' "$output" | tail -n 1)
SCORIA_PROFILE=1 succeeds scoria run llama-bench -m "$model" -fa on -d 512 -p 0 -n 1 -r 1 --no-warmup
prints ": $totals (barriers|levels)"

# refuses SED_SCRIPT REGEX: the H100's description is refused after that edit.
refuses() {
    sed "$1" "$h100" >"$scratch/bad.caps"
    exits 1 scoria plan "$model" --for "$scratch/bad.caps"
    prints "$2"
}
refuses 's/^threads.*/threads 1000/' 'line 7: threads takes 1 number from 128 to 65536, in powers of two'
refuses 's/^matrix.*/matrix 16 16/' 'matrix takes 3 numbers'
refuses 's/^shared_bytes /&-/' 'shared_bytes takes'
refuses 's/^kind.*/kind fast/' 'kind is discrete, integrated or software'
refuses 's/^threads/thread/' "the key 'thread' is unknown"
refuses '/^groups/d' 'lacks the key groups'
exits 1 scoria plan "$model" --for "$scratch/none.caps"
prints 'cannot read .*none.caps'
exits 1 scoria plan "$scratch/none.gguf" --for "$h100"
prints 'cannot load .*none.gguf'
exits 2 scoria plan
prints 'plan needs a model'
exits 2 scoria plan "$model" --tokens 0
prints 'tokens'
exits 2 scoria plan "$model" --fro "$h100"
prints "no option '--fro'"
