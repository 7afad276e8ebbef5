#!/usr/bin/env bash
# install.sh archive|clone: Scoria, installed outside the checkout and then moved, runs the default model.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/../host/servers.sh"
source "$(dirname "$0")/run_paths.sh"

model=$(default_model)
case ${1:-} in
archive)
    command -v chromedriver >/dev/null || fail "chromedriver is missing; install it with: apt install chromium chromium-driver"
    old_llama=$("$here/../../scripts/environment.sh" old-llama)
    succeeds env -u MAKEFLAGS make -C "$here/../.." package BUILD="$build/package"
    succeeds env -C "$build/package" sha256sum --check "$(basename "$build"/package/scoria-*.tar.gz.sha256)"
    mkdir "$scratch/installed"
    tar -xzf "$build"/package/scoria-*.tar.gz -C "$scratch/installed" --strip-components 1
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
for subcommand in devices run report tune check plan kernels; do
    "$prefix/bin/scoria" $subcommand --help
done >"$output"
for word in $(grep -oE -- '^  (-., )?--[-a-z]+' "$output" | grep -oE -- '--.*') $(grep -oE '^\| `SCORIA_[A-Z_]+' "$here/../../docs/settings.md" | cut -c 4-); do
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

if [[ $1 == clone ]]; then
    touch "$prefix/bin/another-program"
    succeeds env -u MAKEFLAGS make -C "$here/../.." uninstall PREFIX="$prefix"
    [[ $(find "$prefix" ! -type d) == "$prefix/bin/another-program" ]] || fail "make uninstall left or took too much"
    exit
fi

programs=$prefix/lib/scoria/host/bin
for file in "$programs"/{llama-{mtmd-cli,imatrix,gguf-split},libggml-cpu-{x64,haswell,zen4}.so} \
    "$prefix"/{README.md,libggml-vulkan-scoria.so,share/doc/scoria/llama.cpp/{LICENSE,web-page-licences.txt}}; do
    [[ -s $file ]] || fail "the archive lacks $file"
done
succeeds "$programs/llama-server" --help
prints ssl-key-file
succeeds ldd "$programs/llama-server"
prints libssl
newest=$(find "$prefix" -type f -exec objdump -T {} + 2>/dev/null | grep -oE 'GLIBC_[0-9.]+' | sort -Vu | tail -n 1 || true)
echo "it needs ${newest/GLIBC_/glibc }"
grep -qF "${newest/GLIBC_/glibc }" "$prefix/README.md" || fail "its README does not name that"

echo "with another llama.cpp first on PATH, the server answers a chat in its page"
PATH=$old_llama/bin:$PATH start_server chat llama-server -m "$model" -c 4096 -n 24 --temp 0
succeeds "$PYTHON" -B "$here/../release/chat.py" "$endpoint"
cat "$output"
output=$scratch/chat.log
prints '^scoria: passing over .*llama-server: cannot run in this program'
prints "^scoria: running $programs/llama-server on Scoria0"
