#!/usr/bin/env bash
# default-model.sh HOST_SOURCE: puts the default model into the cache as an f16 GGUF, once, and prints its path.
exec "$(dirname "$0")/model.sh" "$1" SmolLM2-135M-Instruct f16
