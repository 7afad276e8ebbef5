#!/usr/bin/env bash
# logits.sh [F16_MODEL [QUANTISED_MODEL]]: a real model's predictions on real text, against the CPU backend's with
# f16 weights. Given a quantised file of the model, it judges that alone. MUST_PRINT is a pattern that each run on
# Scoria has to print.
source "$(dirname "$0")/common.sh"

model=${1:-$(default_model)}
# The second half of a context is scored, and llama.cpp gives no mean for fewer than 100 tokens.
perplexity=(llama-perplexity --file "$here/prose.txt" --ctx-size 208 --batch-size 208 --chunks 1
    --no-warmup --verbosity 4 --kl-divergence-base "$scratch/reference")

mean_divergence() {
    prints 'Mean +KLD: +-?[0-9]+\.[0-9]+'
    awk '/Mean +KLD:/ { print $3 }' "$output"
}

on_cpu() {
    succeeds "${perplexity[@]}" --kl-divergence --device none --model "$@"
    mean_divergence
}

on_scoria() {
    succeeds scoria run "${perplexity[@]}" --kl-divergence --n-gpu-layers all --model "$@"
    ran_wholly_on_scoria
    [[ -z ${MUST_PRINT:-} ]] || prints "$MUST_PRINT"
    mean_divergence
}

# holds WHAT CONDITION
holds() {
    echo "$1: $2"
    awk "BEGIN { exit !($2) }" || fail "$1: the mean KL divergence is too large"
}

check_f16() {
    local scoria
    scoria=$(on_scoria "$model" "$@")
    holds "f16 $*" "$scoria < 0.001"
}

check_file() {
    local scoria cpu
    cpu=$(on_cpu "$1")
    scoria=$(on_scoria "$1")
    holds "$(basename "$1" .gguf)" "$scoria <= 1.2 * $cpu"
}

# check_quantised TYPE [QUANTISER_ARGS...]
check_quantised() {
    succeeds llama-quantize "${@:2}" "$model" "$scratch/$1.gguf" "$1"
    check_file "$scratch/$1.gguf"
}

succeeds "${perplexity[@]}" --device none --model "$model"

if [[ -n ${2:-} ]]; then
    check_file "$2"
    exit
fi
check_f16 --flash-attn on
# Micro-batches this small take the kernels that decoding takes.
check_f16 --flash-attn off --ubatch-size 8
check_quantised q8_0
# Only ffn_down has rows that are whole blocks of the K formats.
check_quantised q4_0 --tensor-type 'blk\.[0-9]\.ffn_down=q6_K' --tensor-type 'blk\.1[0-9]\.ffn_down=q5_K' \
    --tensor-type 'blk\.2[0-9]\.ffn_down=q4_K'
