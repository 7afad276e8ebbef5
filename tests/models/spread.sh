#!/usr/bin/env bash
# Tiny models over two logical devices on one GPU, and over two RPC servers.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/../host/servers.sh"

write_tiny_models qwen35moe-moe deepseek4-moe
select_one_device

start_server first ggml-rpc-server
first=$endpoint
start_server second ggml-rpc-server
for model in "$scratch"/{qwen35moe,deepseek4}-moe.gguf; do
    # Synchronisation validation crashes when one thread signals a semaphore while another submits.
    VK_KHRONOS_VALIDATION_VALIDATE_SYNC=false SCORIA_DEVICES=$SCORIA_DEVICES,$SCORIA_DEVICES \
        "$build/tests/models/models-spread" "$model"
    "$build/tests/models/models-spread" "$model" "$first" "$endpoint"
done
output=$scratch/first.log prints 'WIN_UNPART .* is declined, so it and others like it run on the CPU'
output=$scratch/second.log never_prints 'is declined'

echo "a client whose server ends fails, and does not hang"
timeout 120 llama-bench -m "$model" --rpc "$first,$endpoint" --device RPC0/RPC1 -ts 1/2 -p 0 -n 16 -r 100000 \
    --progress &>"$output" </dev/null &
client=$!
wait_for_line "$output" 'generation run 2/' $client
kill "$server"
status=0
wait $client || status=$?
[[ $status != 0 && $status != 124 ]] || fail "the client's status is $status"
