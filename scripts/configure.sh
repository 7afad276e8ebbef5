#!/usr/bin/env bash
# configure.sh BUILD [CHECKOUT] [RELEASE]: configures BUILD with the tools environment and a host, as host.sh has it.
source "$(dirname "$0")/common.sh"

need "${CC:-cc}" "apt install gcc"
need cmake "apt install cmake"
need ninja "apt install ninja-build"

tools=$("$root/scripts/environment.sh" tools)
checkout=${2:+$(realpath --canonicalize-missing "$2")}
cmake -S "$root" -B "$1" -G Ninja --log-level=WARNING -DCMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -DCMAKE_PREFIX_PATH="$tools" -DSCORIA_TOOLS="$tools" -DLLAMA_CPP_SOURCE="$checkout" -DLLAMA_CPP_RELEASE="${3:-}" |
    sed -E '/^-- (Configuring done|Generating done|Build files have)/d'
