#!/usr/bin/env bash
# Debian sid's llama.cpp and whisper.cpp, which share a ggml of their own.
source "$(dirname "$0")/common.sh"

command -v espeak-ng >/dev/null || fail "espeak-ng is missing; install it with: apt install espeak-ng"
model=$(default_model)
whisper_model=$("$scripts/model.sh" "$build/host/src" whisper-tiny f16)
sid=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/scoria/debian-sid")
"$scripts/debian.sh" "$sid" sid llama.cpp-tools whisper.cpp libggml0-backend-vulkan
libraries=$sid/usr/lib/x86_64-linux-gnu

# They need sid's C library, and so its loader. ggml then finds its backends only in the current folder.
cd "$libraries"/ggml/backends*
in_sid=("$libraries/ld-linux-x86-64.so.2" --library-path "$libraries:$libraries/llama:${LD_LIBRARY_PATH:-}")

report_is_right "${in_sid[@]}" "$build/scoria" report "$model" --llama-cpp "$sid/usr/bin/llama-server"

succeeds scoria run "${in_sid[@]}" "$sid/usr/bin/llama-completion" -v -m "$model" -p 'The capital of France is' \
    -n 3 -c 256 --temp 0 -no-cnv --no-warmup
ran_wholly_on_scoria
prints Paris

espeak-ng -v en-us -s 130 -w "$scratch/speech.wav" 'The quick brown fox jumps over the lazy dog.'
transcribe=("${in_sid[@]}" "$sid/usr/bin/whisper-cli" -m "$whisper_model" -f "$scratch/speech.wav" -nt -bs 1 -bo 1 -otxt)
succeeds env -u GGML_BACKEND_PATH "${transcribe[@]}" --no-gpu -of "$scratch/cpu"
grep -i 'brown fox jumps over the lazy dog' "$scratch/cpu.txt" || fail "the CPU heard: $(<"$scratch/cpu.txt")"

# With ggml-vulkan showing the same device, scoria run must put Scoria first.
GGML_VK_VISIBLE_DEVICES=0 GGML_SCHED_DEBUG=1 LD_PRELOAD=$build/tests/hosts/libplain-log.so \
    succeeds scoria run "${transcribe[@]}" -of "$scratch/scoria"
prints 'loaded Vulkan backend'
prints 'using Scoria0 backend'
prints '## SPLIT #0: Scoria0'
never_prints '## SPLIT #[0-9]+: (CPU|Vulkan)|is declined'
cmp "$scratch"/{cpu,scoria}.txt || fail "Scoria heard: $(<"$scratch/scoria.txt")"
