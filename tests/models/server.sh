#!/usr/bin/env bash
# llama-server with the default model and four slots.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/../host/servers.sh"

start_server server llama-server -v -m "$(default_model)" --parallel 4 -c 1024 --no-warmup --slot-save-path "$scratch"
wait_for_line "$scratch/server.log" 'model loaded' "$server"
output=$scratch/server.log ran_wholly_on_scoria
ENDPOINT=$endpoint "${PYTHON:-python3}" -B "$(dirname "$0")/test_server.py"
