#!/usr/bin/env bash
# scoria report on a tiny model: its verdicts, its two forms, and its errors.
source "$(dirname "$0")/../host/common.sh"

write_tiny_models llama-dense
mkdir "$scratch/Ada Lovelace"
model="$scratch/Ada Lovelace/ada.gguf"
mv "$scratch/llama-dense.gguf" "$model"
report=(scoria report --tokens=8 --decode 2)
faulty=$build/tests/check/libfaulty-backend.so

succeeds env GGML_NOTES="$scratch/Ada Lovelace" "${report[@]}" "$model"
prints '^\*\*Verdict: right\.\*\* Scoria0 .* no other GPU backend'
prints '^\[4/4\] timing Scoria0$'
prints '^- Driver: [^ ]'
prints '^- Settings: all layers on the GPU; .*SCORIA._TUNING=off'
prints 'GGML._NOTES=\.\.\.'
prints '^Kernels: .*gemv'
never_prints 'Ada|ada\.gguf'

echo "a planted fault is wrong, by its nodes and by its logits"
exits 1 env PLANTED_FAULT=batched-gain "${report[@]}" -m "$model" --backend "$faulty"
prints '^\*\*Verdict: wrong\.'
prints '^\| Scoria0 .*\| wrong \|'
prints '^- wrong: MUL._MAT '

echo "another GPU backend is timed too, and its crash costs only its row"
GGML_BACKEND_PATH=$build/tests/host/librival-backend.so RIVAL_CPU_BACKEND=$build/host/bin/libggml-cpu.so \
    "${report[@]}" "$model" --json --gpu-layers 2 >"$scratch/report.json"
"${PYTHON:-python3}" - "$scratch/report.json" <<'END'
import json, sys
report = json.load(open(sys.argv[1]))
ours, rival = report["devices"]
assert (report["verdict"], report["gpu_layers"], ours["logits"]) == ("right", 2, "right"), report
assert ours["prompt_speed"] > 0 and ours["decode_speed"] > 0 and ours["distances"]["prompt"] < 0.01, ours
assert (rival["name"], rival["logits"]) == ("Rival0", "failed") and rival["failure"], rival
assert report["node_counts"]["right"] > 10 and not report["nodes"] and report["kernels"], report
END

exits 2 scoria report
prints 'needs a model'
exits 2 scoria report absent.gguf
prints 'cannot read absent.gguf'
exits 2 scoria report "$here/prose.txt"
prints 'cannot load .*prose.txt: .*magic'
exits 2 scoria report "$model" --llama-cpp "$here"
prints 'leads to no libggml-base'
exits 2 env SCORIA_DEVICES=999 scoria report "$model"
prints 'offers no device.*SCORIA_DEVICES'
