#!/usr/bin/env bash
# windows.sh BUILD [CHECKOUT] [RELEASE]: cross-compiles BUILD/ggml-scoria.dll with MinGW-w64.
source "$(dirname "$0")/common.sh"

tools=$("$root/scripts/environment.sh" tools)
mingw=$("$root/scripts/environment.sh" mingw)/bin/x86_64-w64-mingw32
# The environment's include/ is full of Linux headers, so Vulkan's and xxHash's are shown apart.
mkdir -p "$1/include"
ln -sfn "$tools/include/vulkan" "$tools/include/vk_video" "$tools/include/xxhash.h" "$1/include"
cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release -DCMAKE_SYSTEM_NAME=Windows \
    -DCMAKE_SYSTEM_PROCESSOR=AMD64 -DCMAKE_C_COMPILER="$mingw-gcc" -DCMAKE_CXX_COMPILER="$mingw-g++" \
    -DCMAKE_PROGRAM_PATH="$tools/bin" -DVULKAN_INCLUDE_DIR="$(realpath "$1/include")" \
    -DXXHASH_INCLUDE_DIR="$(realpath "$1/include")" \
    -DLLAMA_CPP_SOURCE="${2:+$(realpath --canonicalize-missing "$2")}" -DLLAMA_CPP_RELEASE="${3:-}"
cmake --build "$1" --target ggml-scoria
