#!/usr/bin/env bash
# The options, errors and reports of scoria check.
source "$(dirname "$0")/../host/common.sh"

# refuses REGEX OPTION...
refuses() {
    exits 2 scoria check "${@:2}"
    prints "$1"
    [[ $(wc -l <"$output") == 1 ]] || fail "the message is not one line"
}

write_tiny_models qwen35moe-moe
model=$scratch/qwen35moe-moe.gguf
head --bytes $(($(stat --format %s "$model") / 2)) "$model" >"$scratch/half.gguf"

refuses "no option '--sed'" --sed 1
refuses '--seed needs a value' --seed
refuses "--jobs is '0'; it takes a whole number from 1 to 16" --jobs 0
refuses "no op 'MUL_MATT'" --op MUL_MATT
refuses 'no cases for WIN_PART' --op WIN_PART
refuses "ne3 is '2'; it takes one of: 1 3" --case ACC:ne3=2
refuses "no device 'Scoria99'; there are:.* Scoria0" --device Scoria99
refuses 'cannot read absent.so: No such file' --backend absent.so
refuses 'prose.txt offers no device' --backend "$here/prose.txt"
refuses 'cannot read absent.gguf: No such file' --model absent.gguf
refuses 'cannot load .*half.gguf: .*(corrupted|incomplete)' --model "$scratch/half.gguf"
SCORIA_VERIFY=yes refuses "SCORIA_VERIFY is 'yes'; it takes 0 or 1"
succeeds env SCORIA_VERFY=1 scoria devices
prints 'SCORIA_VERFY is not a setting'

succeeds scoria check --list
prints '^  raw_gates +0 1$'

succeeds scoria check --op acc --cases 2 --timeout 300
prints '^- Driver: [^u]'
prints '^- Command: .scoria check --seed [0-9]+ --timeout 300 --op acc --cases 2.$'

echo "the cases that ggml-sycl has got wrong are always there"
succeeds scoria check --device CPU --op MUL_MAT_ID --cases=1 --seed 1 --json
prints '"MUL_MAT_ID:type=q4_K,tokens=16,rows=64,depth=768,used=2,own_inputs=1"'
prints '"MUL_MAT_ID:type=f16,tokens=200,rows=50,depth=64,experts=16,used=16"'
[[ $(grep -c 'tokens=16,rows=64' "$output") -ge 28 ]] || fail "a type is missing"

echo "a declined case is not a passed one"
exits 1 scoria check --case ACC:unknown=word
prints 'op_params word 14 is set'
prints '^- Command: .scoria check --seed [0-9]+ --case ACC:unknown=word.$'

echo "another backend, as JSON"
succeeds scoria check --device CPU --op ADD --cases 5 --seed 7 --json
"${PYTHON:-python3}" - "$output" <<'END'
import json, sys
report = json.load(open(sys.argv[1]))
assert (report["device"], report["seed"]) == ("CPU", 7), report
assert report["counts"] == dict(right=5, wrong=0, declined=0, crashed=0, warning=2, unchecked=0), report
assert [finding["fault"] for finding in report["findings"]] == ["unknown modes are accepted"], report
assert len(report["cases"]) == 7, report
END

succeeds scoria check -m "$model" --tokens 3 --seed 1
prints '^\| GATED_DELTA_NET +\| +2 \| +0 \|'
prints '^\| All +\| +[0-9]{2,} (\| +0 ){5}\|$'
