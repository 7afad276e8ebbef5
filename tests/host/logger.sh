#!/usr/bin/env bash
# The tests see a program's last lines, however far its logger lags behind.
source "$(dirname "$0")/common.sh"

LD_PRELOAD=$build/tests/host/libslow-log.so succeeds test_architecture llama
prints "$architectures_passed"
