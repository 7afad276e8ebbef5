# Shared by the host tests. They need only a shell that has sourced a build's env.sh.
# shellcheck disable=SC2034 # those tests use the variables
set -euo pipefail

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
build=$(dirname "${GGML_BACKEND_PATH:?source build/env.sh first}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
output=$scratch/output
export SCORIA_TUNING=${SCORIA_TUNING:-off}
# shellcheck source=tests/host/version.sh
source "$here/version.sh"

fail() {
    [[ ! -f $output ]] || tail -n 60 "$output" >&2
    echo "FAILED: $*" >&2
    exit 1
}

# exits STATUS COMMAND...: runs the command, and keeps all that it printed in $output.
exits() {
    local status=0
    LD_PRELOAD="$build/tests/host/libflush-log.so ${LD_PRELOAD:-}" "${@:2}" >"$output" 2>&1 </dev/null || status=$?
    [[ $status == "$1" ]] || fail "exit status $status, not $1, from: ${*:2}"
}

succeeds() {
    exits 0 "$@"
}

# prints REGEX and never_prints REGEX judge the last command.
prints() {
    grep -aqE -- "$1" "$output" || fail "the output lacks: $1"
}

never_prints() {
    local status=0
    grep -aE -- "$1" "$output" >&2 || status=$?
    [[ $status == 1 ]] || fail "the output has: $1"
}

# The first split is the embedding look-up, which llama.cpp keeps on the CPU. The prompt's graph and
# one token's get a count each if they differ in any way.
ran_wholly_on_scoria() {
    prints 'using device Scoria0'
    prints 'reserve: graph.* splits = '
    ! grep -aE 'reserve: graph.* splits = ' "$output" | grep -avE 'splits = 2( / 2)?(,|$)' >&2 ||
        fail "part of the graph fell back to the CPU"
}

# The tiny models of test-llama-archs that must run wholly on Scoria, as ARCHITECTURE-dense or ARCHITECTURE-moe.
tiny_models=(llama-dense llama-moe qwen35-dense qwen35moe-moe qwen3next-moe kimi-linear-moe deepseek4-moe)

architectures_of() {
    printf '%s\n' "${@%-*}" | sort -u
}

# write_tiny_models TINY_MODEL...: each as $scratch/TINY_MODEL.gguf, with random weights.
write_tiny_models() {
    local architecture
    for architecture in $(architectures_of "$@"); do
        succeeds test_architecture "$architecture" --out "$scratch"
    done
}

# Leaves only Scoria0 visible, by its index in scoria devices.
select_one_device() {
    succeeds scoria devices
    SCORIA_DEVICES=$(awk -F : '/^[0-9]+:/ { device = $1 } /Scoria0$/ { print device }' "$output")
    export SCORIA_DEVICES
}

default_model() {
    "$here/../../scripts/default-model.sh" "$build/host/src"
}

# Prints each test-backend-ops case that Scoria accepts, as OP(parameters).
accepted_cases() {
    succeeds scoria run test-backend-ops support --output csv
    awk -F '","' '$1 ~ /^"Scoria/ && $5 == 1 { print $2 "(" $3 ")" }' "$output"
}
