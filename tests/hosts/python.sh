#!/usr/bin/env bash
# llama-cpp-python, whose llama.cpp v1.0.0 is later than Scoria's headers. It has dropped some ops and renumbered the rest.
source "$(dirname "$0")/common.sh"

model=$(default_model)
environment=$("$scripts/environment.sh" llama-python)
package=$environment/llama-cpp-python
[[ -d $package/llama_cpp ]] || succeeds env CMAKE_ARGS='-DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF' \
    "$environment/bin/pip" install --target "$package" llama-cpp-python==0.3.38
export PYTHONPATH=$package

report_is_right scoria report "$model" --llama-cpp "$package/llama_cpp/lib"
prints 'ggml 1\.0\.0'
succeeds scoria check --llama-cpp "$package/llama_cpp/lib" --seed 1 --cases 1 --strict

cat >"$scratch/answer.py" <<'END'
import os, sys
import llama_cpp
if sys.argv[2] == "load":
    llama_cpp.llama_cpp._lib.ggml_backend_load(os.environ["GGML_BACKEND_PATH"].encode())
print(llama_cpp.Llama(sys.argv[1], n_gpu_layers=-1)("The capital of France is", max_tokens=2, temperature=0)["choices"][0]["text"])
END
succeeds scoria run "$environment/bin/python" "$scratch/answer.py" "$model" load
ran_wholly_on_scoria
prints '^ Paris'
never_prints 'without using Scoria'
succeeds scoria run "$environment/bin/python" "$scratch/answer.py" "$model" plain
prints 'python ended without using Scoria'
