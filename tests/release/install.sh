#!/usr/bin/env bash
# install.sh archive|clone: Scoria, installed outside the checkout and then moved, runs the default model.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/run_paths.sh"

model=$(default_model)
case ${1:-} in
archive)
    succeeds cpack --config "$build/CPackConfig.cmake" -B "$scratch/package"
    mkdir "$scratch/installed"
    tar -xzf "$scratch"/package/scoria-*.tar.gz -C "$scratch/installed" --strip-components 1
    ;;
clone)
    succeeds git clone "file://$(git -C "$here" rev-parse --show-toplevel)" "$scratch/clone"
    succeeds env -u MAKEFLAGS make -C "$scratch/clone" install BUILD=build PREFIX="$scratch/installed"
    rm -rf "$scratch/clone"
    ;;
*) fail "usage: install.sh archive|clone" ;;
esac
prefix="$scratch/moved here"
mv "$scratch/installed" "$prefix"
cd "$scratch"

check_run_paths "$prefix"

echo "the manual page names every option and setting"
succeeds "$prefix/bin/scoria" check --help
for word in $(grep -oE -- '--[a-z]+' "$output") $(grep -oE '^\| `SCORIA_[A-Z_]+' "$here/../../docs/settings.md" | cut -c 4-); do
    tr -d "\\\\" <"$prefix/share/man/man1/scoria.1" | grep -F -- "$word" >/dev/null || fail "the manual page lacks $word"
done

unset GGML_BACKEND_PATH
PATH=$prefix/bin:/usr/bin:/bin
succeeds scoria check --op ADD --seed 1 --cases 3
succeeds scoria run llama-completion -v -m "$model" -p 'The capital of France is' -n 3 -c 256 --temp 0 -no-cnv --no-warmup
ran_wholly_on_scoria
prints 'Paris'
succeeds scoria run llama-bench --list-devices
prints "loaded Scoria backend from $prefix/"
prints "loaded CPU backend from $prefix/"
