# Shared by the set-up scripts. They report on stderr and print only their result on stdout.
# shellcheck disable=SC2034 # those scripts use the variables
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/scoria

say() {
    echo "scoria: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# need PROGRAM HOW_TO_INSTALL
need() {
    command -v "$1" >/dev/null || die "$1 is missing; install it with: $2"
}

# lock PATH: keeps other makes away from PATH until this script ends.
lock() {
    need flock "apt install util-linux"
    mkdir -p "$(dirname "$1")"
    exec 9>"$1.lock"
    flock --nonblock 9 || { say "waiting for another process that is preparing $1" && flock 9; }
}

# has_sha256 FILE SUM
has_sha256() {
    [[ -f $1 && $(sha256sum <"$1") == "$2  -" ]]
}
