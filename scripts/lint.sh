#!/usr/bin/env bash
# lint.sh BUILD checks every source file; lint.sh --format rewrites their layout.
source "$(dirname "$0")/common.sh"

PATH=$("$root/scripts/environment.sh" lint)/bin:$PATH
cd "$root"

# each 'COMMAND...' PATHSPEC...: runs the command on the matching files that git does not ignore.
each() {
    local command file
    read -ra command <<<"$1"
    say "$1"
    git ls-files --cached --others --exclude-standard -- "${@:2}" | while read -r file; do
        [[ ! -f $file ]] || echo "$file"
    done | xargs --no-run-if-empty "${command[@]}"
}

if [[ $1 == --format ]]; then
    each "clang-format -i" '*.[ch]'
    each "ruff format" '*.py'
    exit
fi

status=0
each "clang-format --dry-run --Werror" '*.[ch]' || status=1
each "ruff format --diff" '*.py' || status=1
each "ruff check" '*.py' || status=1
MYPYPATH=$1/host/src/gguf-py each mypy '*.py' ':!*/test_*.py' ':!tests/support/*' ':!tests/release/*' || status=1
each "shellcheck --external-sources --source-path=SCRIPTDIR --shell=bash" '*.sh' '*.sh.in' .ci/run || status=1
each "-P $(nproc) -n 1 clang-tidy --quiet -p $1" '*.c' || status=1
exit $status
