#!/usr/bin/env bash
# without_cache.sh COMMAND...: Scoria finds no cache and can make none. Mesa keeps its own.
export MESA_SHADER_CACHE_DIR=${MESA_SHADER_CACHE_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}}
XDG_CACHE_HOME=/dev/null exec "$@"
