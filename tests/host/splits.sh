#!/usr/bin/env bash
# [PROMPT_TOKENS=512] splits.sh [MODEL]: no op of these models falls back to the CPU, with or without flash attention.
source "$(dirname "$0")/common.sh"

# check MODEL PROMPT_TOKENS
check() {
    local setting
    for setting in off:disabled on:enabled; do
        echo "$(basename "$1"), flash attention ${setting%:*}"
        # llama.cpp reports the splits of both the prompt's graph and one token's.
        succeeds scoria run llama-bench -v -m "$1" -fa ${setting%:*} -p "$2" -n 0 -r 1 --no-warmup
        prints "flash_attn += ${setting#*:}"
        ran_wholly_on_scoria
    done
}

model=${1:-$(default_model)}
write_tiny_models "${tiny_models[@]}"
for name in "${tiny_models[@]}"; do
    check "$scratch/$name.gguf" "${PROMPT_TOKENS:-512}"
done
check "$model" 16
for name in kimi-linear-moe deepseek4-moe; do
    echo "$name, q8_0 KV"
    succeeds scoria run llama-bench -v -m "$scratch/$name.gguf" -fa on -ctk q8_0 -ctv q8_0 -p 16 -n 0 -r 1 --no-warmup
    ran_wholly_on_scoria
done

echo "a micro-batch whose logits would not fit in one allocation"
succeeds env SCORIA_TEST=min-limits scoria run llama-completion -v -m "$model" -p Hello -n 1 -no-cnv --no-warmup \
    -c 8192 -b 8192 -ub 8192
prints 'using device Scoria0'
