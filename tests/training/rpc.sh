#!/usr/bin/env bash
# Runs test_steps.c on an RPC server.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/../host/servers.sh"

select_one_device
start_server trainer ggml-rpc-server
"$build/tests/training/training-steps" "$endpoint"
output=$scratch/trainer.log never_prints 'is declined'
