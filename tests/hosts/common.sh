# For the tests of other builds of llama.cpp.
# shellcheck disable=SC2034 # those tests use the variables
source "$(dirname "${BASH_SOURCE[0]}")/../host/common.sh"

scripts=$here/../../scripts

# altered NAME=VALUE... COMMAND...: as altered_ggml.c describes. It leaves nothing in the user's cache.
altered() {
    LD_PRELOAD="$build/tests/hosts/libaltered-ggml.so ${LD_PRELOAD:-}" XDG_CACHE_HOME=$scratch/cache env "$@"
}

# report_is_right COMMAND...: a `scoria report` of the default model, with whole logits close to the CPU's.
report_is_right() {
    succeeds "$@" --tokens 8 --decode 2
    grep -a 'Verdict\|Versions\|^| Scoria\|kinds of node' "$output"
    prints '^\*\*Verdict: right'
    prints '^\| Scoria0 .*\| right \| 0\.00[0-9]+ \| 0\.00[0-9]+ \|'
    prints ' 0 wrong, 0 crashed, 0 left to the CPU and 0 unchecked'
}
