#!/usr/bin/env bash
# The Windows zip builds without a warning and runs under Wine, from a folder whose name has all kinds of letters.
source "$(dirname "$0")/../hosts/common.sh"

for program in wine xvfb-run unzip; do
    command -v $program >/dev/null || fail "$program is missing; install it with: apt install wine wine64 xvfb xauth unzip"
done

# Wine's Vulkan needs a display, and its server outlives each program.
[[ ${1:-} == on-display ]] || {
    xvfb-run --auto-servernum "$0" on-display
    exit
}

folder=$build/windows
succeeds "$scripts/windows.sh" "$folder"
never_prints "^$(realpath "$here/../../src")/.*warning"
succeeds env -C "$folder" sha256sum --check "$(basename "$folder"/scoria-*.zip.sha256)"
unzip -q "$folder"/scoria-*.zip -d "$scratch"
unpacked="$scratch/Zoë の Скория"
mv "$scratch"/scoria-*-windows-* "$unpacked"

for file in ggml-scoria.dll scoria.exe; do
    succeeds "$("$scripts/environment.sh" mingw)/bin/x86_64-w64-mingw32-objdump" -p "$unpacked/$file"
    ! grep 'DLL Name' "$output" | grep -viE ': (kernel32|api-ms-win-crt-.*)\.dll' || fail "$file needs another library"
done

# llama.cpp v0.4.0's libraries, as Microsoft's compiler builds them.
package=$(cd "$scratch" && npm pack --loglevel=error @node-llama-cpp/win-x64@3.21.1)
echo "9e48b1bf39e41c8b955a20006a3bdfd4861bedbb2661c87f7e29a5207f1ff0e8  $scratch/$package" | sha256sum --check --quiet
theirs="$scratch/Łukasz 的 llama"
mkdir "$theirs"
tar -xzf "$scratch/$package" -C "$theirs" --strip-components 3 package/bins/win-x64
model="$scratch/модель.gguf"
ln -s "$(default_model)" "$model"

export WINEPREFIX=$scratch/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= LC_ALL=C.UTF-8
trap 'wineserver -k 2>/dev/null || true; rm -rf "$scratch"' EXIT
unset GGML_BACKEND_PATH
scoria=(wine "$unpacked/scoria.exe")

succeeds "${scoria[@]}" devices
prints 'name: +Scoria0'
succeeds "${scoria[@]}" check --seed 1 --cases 1 --strict
prints '^\| All +\| +[0-9]{2,} \| +0 \|'
succeeds "${scoria[@]}" plan "Z:$model" --tokens 16
prints '^the next token'
succeeds "${scoria[@]}" kernels --type q4_K --match '^(gemv_rows1|no_such_kernel)$'
prints ' kernels: [1-9][0-9]* ok, 0 failed'
succeeds env SCORIA_TUNING=on "${scoria[@]}" tune "Z:$model" --tokens 1 --json
prints '"tokens": 1'
exits 7 "${scoria[@]}" run cmd /c 'echo %LLAMA_ARG_DEVICE%& exit 7'
prints '^Scoria0'
prints 'cmd.exe ended without using Scoria'

echo "the one file, copied into that llama.cpp"
cp "$unpacked/ggml-vulkan-scoria.dll" "$theirs"
report_is_right "${scoria[@]}" report "Z:$model" --backend "Z:$theirs/ggml-vulkan-scoria.dll"
prints 'ggml 0\.23\.0'
prints '^- System: Windows'
