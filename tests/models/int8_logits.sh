#!/usr/bin/env bash
# int8_logits.sh VARIANT MODEL TYPE: with this integer GEMM forced, a model of scripts/model.sh keeps the bound of
# logits.sh. The profile shows that the variant ran.
source "$(dirname "$0")/../host/common.sh"

model() {
    "$here/../../scripts/model.sh" "$build/host/src" "$@"
}

SCORIA_VARIANT=$1 SCORIA_PROFILE=1 MUST_PRINT="[0-9]% .* $1" \
    "$here/logits.sh" "$(model "$2" f16)" "$(model "$2" "$3")"
