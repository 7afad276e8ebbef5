#!/usr/bin/env bash
# A decoded token of a tiny model takes no more barriers than version.sh says. Each costs about 2 us on a fast GPU.
source "$(dirname "$0")/common.sh"

write_tiny_models "${!most_barriers[@]}"
for name in "${!most_barriers[@]}"; do
    SCORIA_PROFILE=1 succeeds scoria run llama-bench -m "$scratch/$name.gguf" -fa on -p 0 -n 2 -r 1 --no-warmup
    barriers=$(grep -aoP 'dispatches, \K[0-9]+(?= barriers)' "$output" | sort -n | tail -n 1)
    echo "$name: $barriers barriers"
    ((barriers <= most_barriers[$name])) || fail "$name takes $barriers barriers, not ${most_barriers[$name]}"
done
