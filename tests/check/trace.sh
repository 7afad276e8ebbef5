#!/usr/bin/env bash
# SCORIA_PROFILE=FILE.json writes every dispatch of every run as a trace event.
source "$(dirname "$0")/../host/common.sh"

write_tiny_models llama-dense
decode=(scoria run llama-bench -v -m "$scratch/llama-dense.gguf" -p 0 -n 3 -r 1 --no-warmup)

succeeds env SCORIA_PROFILE="$scratch/trace.json" "${decode[@]}"
dispatches=$(sed -nE 's/.*graph of [0-9]+ nodes: ([0-9]+) dispatches.*/\1/p' "$output")
"${PYTHON:-python3}" - "$scratch/trace.json" "$dispatches" <<'END'
import json, sys
events = [event for event in json.load(open(sys.argv[1])) if event["ph"] == "X"]
assert len(events) == 3 * int(sys.argv[2]), len(events)
assert any(event["args"]["shape"].startswith("MUL_MAT") for event in events)
assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in zip(events, events[1:]))
END

exits 1 env SCORIA_PROFILE="$scratch/absent/trace.json" "${decode[@]}"
prints 'cannot write .*absent/trace.json: No such file'
