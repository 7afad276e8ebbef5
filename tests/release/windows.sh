#!/usr/bin/env bash
# The plug-in cross-compiles without a warning, and needs only ggml and Windows itself. It is not run.
source "$(dirname "$0")/../host/common.sh"

scripts=$here/../../scripts
succeeds "$scripts/windows.sh" "$scratch/windows"
never_prints "^$(realpath "$here/../../src")/.*warning"
succeeds "$("$scripts/environment.sh" mingw)/bin/x86_64-w64-mingw32-objdump" -p "$scratch/windows/ggml-scoria.dll"
prints ' ggml_backend_init$'
prints ' ggml_backend_score$'
prints 'DLL Name: ggml-base.dll'
! grep 'DLL Name' "$output" | grep -viE ': (ggml|ggml-base|kernel32|api-ms-win-crt-.*)\.dll' ||
    fail "the plug-in needs another library"
