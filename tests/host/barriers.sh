#!/usr/bin/env bash
# A decoded token of a tiny model takes no more barriers than this. Each costs about 2 us on a fast GPU.
source "$(dirname "$0")/common.sh"

declare -A most=([llama-dense]=30 [qwen35moe-moe]=30 [deepseek4-moe]=120)

write_tiny_models "${!most[@]}"
for name in "${!most[@]}"; do
    SCORIA_PROFILE=1 succeeds scoria run llama-bench -m "$scratch/$name.gguf" -fa on -p 0 -n 2 -r 1 --no-warmup
    barriers=$(grep -aoP 'dispatches, \K[0-9]+(?= barriers)' "$output" | sort -n | tail -n 1)
    echo "$name: $barriers barriers"
    ((barriers <= most[$name])) || fail "$name takes $barriers barriers, not ${most[$name]}"
done
