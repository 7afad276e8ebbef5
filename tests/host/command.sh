#!/usr/bin/env bash
# The scoria command. Stand-ins for llama.cpp's programs print what they were given.
source "$(dirname "$0")/common.sh"

succeeds scoria --help
prints 'scoria run PROGRAM'
succeeds scoria --version
prints '^scoria [0-9]+\.[0-9]+\.[0-9]+ \(for ggml [0-9]+\.[0-9]+\.[0-9]+\)$'
prints 'knows llama.cpp v0.4.0 .*v0.9.0'
for subcommand in devices run report tune check plan kernels; do
    succeeds scoria $subcommand --help
    prints "^usage: scoria $subcommand"
    prints '^  --json '
done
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
succeeds scoria devices --json
prints '^\{"devices": \[\{"index": 0, '
prints '"name": "Scoria0"'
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
echo
exit "${STATUS:-0}"
END
chmod +x "$scratch/llama-cli"
for program in llama llama-bench ggml-rpc-server test-backend-ops; do
    ln -s llama-cli "$scratch/$program"
done

# gives 'VARIABLE;<ARGUMENT>...' STAND_IN ARGUMENT...
gives() {
    succeeds scoria run "$scratch/$2" "${@:3}"
    prints "^given=$1\$"
}

gives 'Scoria0;<-p><two words><--help>' llama-cli -p 'two words' --help
gives 'Scoria0;<serve>' llama serve
gives ';<bench><--device><Scoria0>' llama bench
gives ';<-d><512><--device><Scoria0>' llama-bench -d 512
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

echo "a program that does not use Scoria is not passed over in silence"
exits 7 env STATUS=7 scoria run "$scratch/llama-cli"
prints "^scoria: running $scratch/llama-cli on Scoria0 \(.+\)$"
prints '^scoria: llama-cli ended without using Scoria: it never loaded the plug-in'
succeeds scoria run env llama-bench --list-devices
prints 'env ended without using Scoria: it loaded the plug-in, but'
scoria run sleep 600 2>"$output" &
until grep -q 'sleep has not loaded Scoria so far' "$output"; do
    kill -0 $! || fail "scoria run ended early"
    sleep 0.2
done
kill $!
status=0
wait $! || status=$?
[[ $status == 143 ]] || fail "the signal gave the status $status"
prints 'sleep ended without'

succeeds scoria run --json llama-bench -p 1
prints '^\{"command": \[".*/host/bin/llama-bench", "-p", "1", "--device", "Scoria0"\], .*"loads_scoria": true'
exits 127 scoria run no-such-program
prints 'cannot run no-such-program'
exits 126 scoria run "$here/prose.txt"
exits 1 env VK_DRIVER_FILES="$scratch/none.json" scoria run "$scratch/llama-cli"
never_prints 'given='

# The plug-in is the one beside the real program, not beside a link to it or named by the environment.
mkdir "$scratch/linked" "$scratch/alone"
ln -s "$build/scoria" "$scratch/linked/scoria"
succeeds env GGML_BACKEND_PATH=other.so "$scratch/linked/scoria" run "$scratch/llama-cli"
grep -qxF "plug-in=$(realpath "$build")/libggml-scoria.so" "$output" || fail "another plug-in was named"
cp "$build/scoria" "$scratch/alone"
exits 1 "$scratch/alone/scoria" run llama-cli
prints 'alone/libggml-scoria.so: No such file'

echo "bash completes subcommands and options"
# shellcheck source=/dev/null
source "$here/../../completions/scoria.bash"
# completes EXPECTED WORD...
completes() {
    COMP_WORDS=(scoria "${@:2}") COMP_CWORD=$(($# - 1))
    _scoria scoria
    [[ ${COMPREPLY[*]} == "$1" ]] || fail "'${*:2}' completes as: ${COMPREPLY[*]}"
}
completes 'report run' r
completes '--model --match' kernels --m
completes '' run llama-cli --js
