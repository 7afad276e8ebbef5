#!/usr/bin/env bash
# Neither the installed programs nor the archive's load a library from the current folder.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/run_paths.sh"

succeeds cmake --install "$build" --prefix "$scratch/installed"
succeeds cpack --config "$build/CPackConfig.cmake" -B "$scratch/package"
mkdir "$scratch/unpacked" "$scratch/stray"
tar -xzf "$scratch"/package/scoria-*.tar.gz -C "$scratch/unpacked" --strip-components 1
touch "$scratch"/stray/{libstdc++.so.6,libgomp.so.1,libm.so.6}

for prefix in "$scratch"/{installed,unpacked}; do
    check_run_paths "$prefix"
    for program in "$prefix/bin/scoria" "$prefix/lib/scoria/host/bin/llama-server"; do
        succeeds env -C "$scratch/stray" -u LD_LIBRARY_PATH -u GGML_BACKEND_PATH "$program" --version
    done
done
