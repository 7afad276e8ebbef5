#!/usr/bin/env bash
# environment.sh NAME: installs environments/NAME.yml into the cache, once, and prints its prefix.
source "$(dirname "$0")/common.sh"

spec=$root/environments/$1.yml
prefix=$cache/$1
installed=$prefix/installed.yml # written last, so an interrupted install starts again

lock "$prefix"
if ! cmp -s "$spec" "$installed"; then
    need micromamba "the steps at https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
    say "installing the $1 environment into $prefix"
    rm -rf "$prefix"
    micromamba create --yes --no-rc --prefix "$prefix" --file "$spec" >&2
    cp "$spec" "$installed"
fi
echo "$prefix"
