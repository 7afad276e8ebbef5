#!/usr/bin/env bash
# A ggml 0.29.1 that is really built from altered source: first with other numbers, and then with another meaning.
source "$(dirname "$0")/common.sh"

model=$(default_model)
cp -r "$build/host/src/ggml" "$scratch/ggml"
cp -a "$build/host/bin/." "$scratch/bin"
touch "$scratch/ggml/ggml.pc.in"

# swap FILE A B
swap() {
    sed -i -E "s/^( +)$2,/\1@,/; s/^( +)$3,/\1$2,/; s/^( +)@,/\1$3,/" "$scratch/ggml/$1"
}

rebuild() {
    succeeds cmake -S "$scratch/ggml" -B "$scratch/build" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON \
        -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF -DGGML_BUILD_{TESTS,EXAMPLES}=OFF -DCMAKE_BUILD_WITH_INSTALL_RPATH=ON \
        -DCMAKE_INSTALL_RPATH="$scratch/bin" -DCMAKE_LIBRARY_OUTPUT_DIRECTORY="$scratch/bin" \
        -DCMAKE_RUNTIME_OUTPUT_DIRECTORY="$scratch/bin"
    succeeds cmake --build "$scratch/build"
    cp "$scratch"/build/bin/libggml-cpu.so "$scratch/bin" 2>/dev/null || true
}

# libllama is not rebuilt, so these are ops and types that it never names by number.
rm "$scratch"/bin/libggml*
sed -i 's/set(GGML_VERSION_PATCH 0)/set(GGML_VERSION_PATCH 1)/' "$scratch/ggml/CMakeLists.txt"
swap include/ggml.h GGML_OP_RMS_NORM GGML_OP_GLU
swap src/ggml.c '"RMS_NORM"' '"GLU"'
swap include/ggml.h GGML_GLU_OP_SWIGLU GGML_GLU_OP_REGLU
swap src/ggml.c '"SWIGLU"' '"REGLU"'
sed -i -E 's/(GGML_TYPE_Q5_0 +)= 6,/\1= 7,/; s/(GGML_TYPE_Q5_1 +)= 7,/\1= 6,/' "$scratch/ggml/include/ggml.h"
rebuild
export XDG_CACHE_HOME=$scratch/cache
report_is_right scoria report "$model" --llama-cpp "$scratch/bin"
prints 'ggml 0\.29\.1'
for type in q5_0 q5_1; do
    succeeds scoria check --llama-cpp "$scratch/bin" --case MUL_MAT:type=$type
done

echo "RMS_NORM now gives a tenth more"
sed -i -E '/^static void ggml_compute_forward_rms_norm_f32/,/^}/ s|(const float scale = )1\.0f/|\11.1f/|' \
    "$scratch/ggml/src/ggml-cpu/ops.cpp"
rebuild
succeeds scoria report "$model" --llama-cpp "$scratch/bin" --tokens 8 --decode 2
prints '^\*\*Verdict: right'
prints '^- RMS._NORM is declined, since ggml 0.29.1'
prints '^- declined: RMS._NORM'
