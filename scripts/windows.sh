#!/usr/bin/env bash
# windows.sh BUILD [CHECKOUT] [RELEASE]: cross-compiles ggml-scoria.dll and scoria.exe with MinGW-w64, and zips them.
source "$(dirname "$0")/common.sh"

tools=$("$root/scripts/environment.sh" tools)
mingw=$("$root/scripts/environment.sh" mingw)
# The environment's include/ is full of Linux headers, so Vulkan's are shown apart.
mkdir -p "$1/include" "$1/licences"
ln -sfn "$tools/include/vulkan" "$tools/include/vk_video" "$1/include"

# Of the runtimes that are linked in. MinGW-w64 has its own at the top of its headers.
cp -r "$mingw/share/licenses/gcc" "$1/licences"
headers=$mingw/x86_64-w64-mingw32/sysroot/usr/include
sed '/^#/,$d' "$headers/pthread.h" >"$1/licences/winpthreads.txt"
sed '/^#/,$d' "$headers/_mingw.h" >"$1/licences/runtime.txt"

cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    --toolchain "$root/cmake/MinGW.cmake" -DMINGW_PREFIX="$mingw" -DLLAMA_CPP_PARTS=windows \
    -DCMAKE_PROGRAM_PATH="$tools/bin" -DVULKAN_INCLUDE_DIR="$(realpath "$1/include")" \
    -DLLAMA_CPP_SOURCE="${2:+$(realpath --canonicalize-missing "$2")}" -DLLAMA_CPP_RELEASE="${3:-}"
cmake --build "$1" --target package
