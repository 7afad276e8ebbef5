#!/usr/bin/env bash
# loading.sh [MODEL]: how the plug-in gets into llama.cpp, and what happens when it must stay out.
source "$(dirname "$0")/common.sh"

model=${1:-$(default_model)}
write_tiny_models llama-dense
bench=(llama-bench -v -m "$scratch/llama-dense.gguf" -p 0 -n 1 -r 1 --no-warmup)
completion=(llama-completion -v -m "$model" -p Hello -n 1 -c 256 -no-cnv --no-warmup)

carries_on_with_the_cpu() {
    never_prints 'Scoria0'
    prints '\| +tg1 \| +[0-9]'
}

echo "it needs only the C library, and exports only ggml's entry points"
succeeds ldd "$GGML_BACKEND_PATH"
never_prints 'vulkan|shaderc|SPIRV|ggml'
succeeds nm --dynamic --defined-only "$GGML_BACKEND_PATH"
prints ' ggml_backend_init$'
! grep -vE ' ggml_backend_(init|score)$' "$output" || fail "the plug-in exports other symbols"

echo "it says why there is no device"
succeeds env VK_DRIVER_FILES="$scratch/none.json" "${bench[@]}"
prints '[Ss]coria.*driver'
carries_on_with_the_cpu
succeeds env SCORIA_DEVICES=999 "${bench[@]}"
prints '[Ss]coria.*SCORIA_DEVICES'
carries_on_with_the_cpu
succeeds env SCORIA_TIER=fastest "${bench[@]}"
prints "SCORIA_TIER is 'fastest'"
carries_on_with_the_cpu

echo "scoria run wins over a linked-in backend, unless the user names that"
with_rival=(env LD_PRELOAD="$build/tests/host/libflush-log.so $build/tests/host/librival-backend.so"
    RIVAL_CPU_BACKEND="$build/host/bin/libggml-cpu.so")
exits 42 "${with_rival[@]}" "${completion[@]}"
exits 42 "${with_rival[@]}" "${bench[@]}"
succeeds "${with_rival[@]}" scoria run "${completion[@]}"
prints 'using device Scoria0'
succeeds "${with_rival[@]}" scoria run "${bench[@]}"
prints 'using device Scoria0'
# scoria run cannot name a device to a program that it does not know.
succeeds "${with_rival[@]}" scoria run env -u LLAMA_ARG_DEVICE "${bench[@]}" -sm none
prints 'using device Scoria0'
exits 42 "${with_rival[@]}" scoria run "${bench[@]}" --device Rival0
