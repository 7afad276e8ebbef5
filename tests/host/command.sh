#!/usr/bin/env bash
# The scoria command. Stand-ins for llama.cpp's programs print what they were given.
source "$(dirname "$0")/common.sh"

succeeds scoria --help
prints 'scoria run PROGRAM'
succeeds scoria --version
prints '^scoria [0-9]+\.[0-9]+\.[0-9]+ \(for ggml [0-9]+\.[0-9]+\.[0-9]+\)$'
exits 2 scoria
prints 'usage:'
exits 2 scoria device
prints "unknown command 'device'"
exits 2 scoria devices all
prints "no arguments.*'all'"
exits 2 scoria run
prints 'needs a program'
mkdir "$scratch/stray"
echo 'not a library' >"$scratch/stray/libm.so.6"
succeeds env -C "$scratch/stray" scoria --version

succeeds scoria devices
prints 'name: +Scoria0$'
prints 'driver: +[^ ]'
prints 'memory: +[1-9][0-9]* MiB, [0-9]+ MiB free$'
# One device from here on, so that the lists below are the same on every machine.
select_one_device
# Without matrices, only subgroups of 16 or more have a chunked delta net. The widths give lavapipe 8 and 16.
for width in 256 512; do
    succeeds env LP_NATIVE_VECTOR_WIDTH=$width SCORIA_TIER=portable SCORIA_TUNING=off scoria devices
    prints 'tier: +portable, subgroups of [0-9]+$'
    if grep -Eq 'subgroups of [1-8]$' "$output"; then
        prints 'chunked: +never, on this tier$'
    else
        prints 'chunked: +never, with SCORIA_TUNING=off$'
    fi
done
exits 1 env SCORIA_DEVICES=999 scoria devices
prints "name: +none; SCORIA_DEVICES=$SCORIA_DEVICES selects it"
exits 1 env SCORIA_DEVICES=first scoria devices
prints "SCORIA_DEVICES is 'first'"
exits 1 env SCORIA_VARIANT=gemv,gemm scoria devices
prints "SCORIA_VARIANT holds 'gemm', which names no variant"
succeeds env SCORIA_MEMORY_LIMIT=300 scoria devices
prints 'memory: +300 MiB, 300 MiB free$'
for limit in 0 -1 6G 1.5 99999999999999999999; do
    exits 1 env SCORIA_MEMORY_LIMIT=$limit scoria devices
    prints "SCORIA_MEMORY_LIMIT is '$limit'; it takes a number of MiB"
done
exits 1 env VK_DRIVER_FILES="$scratch/none.json" scoria devices
prints 'driver'
# The loader hides a driver whose manifest is marked as MoltenVK's is, unless the program asks for such drivers.
if [[ -f ${VK_DRIVER_FILES:-} ]]; then
    sed 's/"ICD": *{/& "is_portability_driver": true,/' "$VK_DRIVER_FILES" >"$scratch/layered.json"
    succeeds env VK_DRIVER_FILES="$scratch/layered.json" scoria devices
else
    echo "NOT CHECKED: portability drivers, since VK_DRIVER_FILES names no manifest to mark as one"
fi

cat >"$scratch/llama-cli" <<'END'
#!/bin/sh
echo "plug-in=$GGML_BACKEND_PATH"
printf 'given=%s;' "${LLAMA_ARG_DEVICE:-}"
printf '<%s>' "$@"
exit "${STATUS:-0}"
END
chmod +x "$scratch/llama-cli"
for program in llama llama-bench ggml-rpc-server test-backend-ops; do
    ln -s llama-cli "$scratch/$program"
done
PATH=$scratch:$PATH

# gives 'VARIABLE;<ARGUMENT>...' COMMAND...
gives() {
    succeeds scoria run "${@:2}"
    prints "^given=$1\$"
}

gives 'Scoria0;<-p><two words><--help>' llama-cli -p 'two words' --help
gives 'Scoria0;<serve>' llama serve
gives ';<bench><--device><Scoria0>' llama bench
gives ';<-d><512><--device><Scoria0>' "$scratch/llama-bench" -d 512
gives ';<-c><--device><Scoria0>' ggml-rpc-server -c
gives ';<perf><-b><Scoria0>' test-backend-ops perf

gives ';<--device><CUDA0>' llama-cli --device CUDA0
gives ';<-dev><none>' llama-bench -dev none
gives ';<-d><CPU>' ggml-rpc-server -d CPU
gives ';<-b><CPU>' test-backend-ops -b CPU
LLAMA_ARG_DEVICE=Vulkan1 gives 'Vulkan1;<-v>' llama-cli -v

exits 1 scoria run llama-cli --rpc 127.0.0.1:1
prints 'name the devices yourself, as in --device RPC0,Scoria0'
gives ';<--rpc><127.0.0.1:1><-dev><RPC0>' llama-cli --rpc 127.0.0.1:1 -dev RPC0

exits 7 env STATUS=7 scoria run llama-cli
exits 127 scoria run no-such-program
prints 'cannot run no-such-program'
exits 126 scoria run "$here/prose.txt"
exits 1 env VK_DRIVER_FILES="$scratch/none.json" scoria run llama-cli
never_prints 'given='

# The plug-in is the one beside the real program, not beside a link to it or named by the environment.
mkdir "$scratch/linked" "$scratch/alone"
ln -s "$build/scoria" "$scratch/linked/scoria"
succeeds env GGML_BACKEND_PATH=other.so "$scratch/linked/scoria" run llama-cli
grep -qxF "plug-in=$(realpath "$build")/libggml-scoria.so" "$output" || fail "another plug-in was named"
cp "$build/scoria" "$scratch/alone"
exits 1 env LD_LIBRARY_PATH="$build/host/bin${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$scratch/alone/scoria" run llama-cli
prints 'alone/libggml-scoria.so: No such file'
