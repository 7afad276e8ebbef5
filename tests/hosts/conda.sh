#!/usr/bin/env bash
# conda-forge's llama.cpp is too old, and is refused in one line.
source "$(dirname "$0")/common.sh"

old=$("$scripts/environment.sh" old-llama)/bin
exits 1 scoria run "$old/llama-completion" -m "$(default_model)" -p Hello -n 1 -no-cnv
prints '^scoria: cannot run in this program: its ggml 0\.12\.0 is older than'
[[ $(grep -avc '^scoria: running' "$output") == 1 ]] || fail "the refusal is not one line"
