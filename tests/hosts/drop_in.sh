#!/usr/bin/env bash
# Copied beside a llama.cpp's programs, the plug-in is all that it takes.
source "$(dirname "$0")/common.sh"

write_tiny_models llama-dense
plugin=$GGML_BACKEND_PATH
mkdir "$scratch/release"
cp -a "$build"/host/bin/{llama-bench,lib*} "$scratch/release"
rm "$scratch/release/libggml-rpc.so" # so that no backend is loaded before Scoria
cp "$plugin" "$scratch/release/libggml-vulkan-scoria.so"
cp "$build/host/bin/libggml-rpc.so" "$scratch/release/libggml-vulkan.so" # it stands in for ggml-vulkan
bench=("$scratch/release/llama-bench" -v -m "$scratch/llama-dense.gguf" -p 0 -n 1 -r 1 --no-warmup)
unset GGML_BACKEND_PATH

for version in '' 0.29.1; do
    succeeds ${version:+altered ALTERED_VERSION=$version} "${bench[@]}"
    prints 'loaded Scoria backend from .*/libggml-vulkan-scoria.so'
    never_prints 'from .*/libggml-vulkan.so'
    ran_wholly_on_scoria
done

echo "without a device, or in a ggml that it refuses, it leaves the work to ggml-vulkan"
succeeds env SCORIA_DEVICES=999 "${bench[@]}"
prints 'no usable device'
prints 'from .*/libggml-vulkan.so'
succeeds altered ALTERED_VERSION=0.12.0 "${bench[@]}"
prints 'cannot run in this program'
prints 'from .*/libggml-vulkan.so'

echo "it gives way to the copy that scoria run names"
succeeds scoria run "${bench[@]}"
prints "loaded Scoria backend from $(realpath "$plugin")"
never_prints 'loaded Scoria backend from .*/libggml-vulkan-scoria.so'
