#!/usr/bin/env bash
# A ggml whose layout Scoria cannot establish is refused in one line, with a remedy.
source "$(dirname "$0")/common.sh"

# refused REASON NAME=VALUE
refused() {
    succeeds altered "$2" llama-bench --list-devices
    prints "^scoria: cannot run in this program: its ggml $1\. Use llama.cpp v0.4.0 to v1.0.0.*make plugin LLAMA_CPP_SOURCE="
    [[ $(grep -c '^scoria: ' "$output") == 1 ]] || fail "the refusal is not one line"
    never_prints Scoria0
}

refused "0.12.0 is older than llama.cpp v0.4.0's 0.23.0" ALTERED_VERSION=0.12.0
refused '0.29.1 has changed struct ggml_tensor' ALTERED_STRUCT=tensor
refused '0.29.1 has changed the interface of devices' ALTERED_STRUCT=device
refused '0.29.1 has backend API 4' ALTERED_STRUCT=api

echo "under scoria run, the program does not carry on"
exits 1 scoria run env LD_PRELOAD="$build/tests/hosts/libaltered-ggml.so" ALTERED_VERSION=0.12.0 llama-bench --list-devices
prints 'cannot run in this program'
never_prints 'Available devices|ended without'

echo "a llama.cpp that works is preferred to one that is first on PATH"
mkdir "$scratch/old"
cat >"$scratch/old/llama-cli" <<END
#!/bin/sh
LD_PRELOAD=$build/tests/hosts/libaltered-ggml.so ALTERED_VERSION=0.12.0 exec $build/host/bin/llama-cli "\$@"
END
chmod +x "$scratch/old/llama-cli"
PATH=$scratch/old:$PATH succeeds scoria run llama-cli --list-devices
prints "^scoria: passing over $scratch/old/llama-cli: cannot run in this program: its ggml 0.12.0"
prints '^scoria: running .*/host/bin/llama-cli on Scoria0 \(.+\)$'
prints '^ +Scoria0: '
