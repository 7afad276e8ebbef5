#!/usr/bin/env bash
# configure.sh BUILD PARTS [CHECKOUT] [RELEASE]: configures BUILD with the tools, and with llama.cpp as host.sh has it.
source "$(dirname "$0")/common.sh"

need "${CC:-cc}" "apt install gcc"
need cmake "apt install cmake"
need ninja "apt install ninja-build"

# Both must know cooperative matrices.
system_has_tools() {
    printf '#version 460\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n' |
        PATH=${VULKAN_SDK:+$VULKAN_SDK/bin:}$PATH glslc --target-env=vulkan1.3 -fshader-stage=compute -o /dev/null - &&
        printf '#include <vulkan/vulkan_core.h>\nVkCooperativeMatrixPropertiesKHR shape;\n' |
        "${CC:-cc}" ${VULKAN_SDK:+"-I$VULKAN_SDK/include"} -fsyntax-only -x c -
} 2>/dev/null

tools=
if command -v micromamba >/dev/null || ! system_has_tools; then
    command -v micromamba >/dev/null || say "this system has no glslc or Vulkan headers of 2024 or later, so micromamba must fetch them"
    tools=$("$root/scripts/environment.sh" tools)
fi
checkout=${3:+$(realpath --canonicalize-missing "$3")}
cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING --no-warn-unused-cli -DLLAMA_CPP_PARTS="$2" \
    -DCMAKE_PREFIX_PATH="$tools" -DSCORIA_TOOLS="$tools" -DLLAMA_CPP_SOURCE="$checkout" -DLLAMA_CPP_RELEASE="${4:-}" |
    sed -E '/^(Not searching for unused|-- (Configuring done|Generating done|Build files have))/d'
