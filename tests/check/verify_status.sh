#!/usr/bin/env bash
# A divergence ends llama.cpp's programs with its report and a status other than 0, the servers too.
source "$(dirname "$0")/../host/common.sh"
source "$(dirname "$0")/../host/servers.sh"

model=$(default_model)
ulimit -c 0
export PLANTED_FAULT=gain
# The faulty plug-in takes the place of the one that scoria run names.
faulty=(env SCORIA_VERIFY=1 "GGML_BACKEND_PATH=$build/tests/check/libfaulty-backend.so"
    "LD_LIBRARY_PATH=$build/host/bin:${LD_LIBRARY_PATH:-}" GGML_NO_BACKTRACE=1 timeout 600)
completion=(llama-completion -m "$model" -p Hello -n 2 -c 256 -no-cnv)

# ended_by_divergence PROCESS LOG
ended_by_divergence() {
    local status=0 output=$2
    wait "$1" || status=$?
    [[ $status != 0 && $status != 124 ]] || fail "the status is $status"
    prints "scoria: verify: MUL_MAT '.*' of graph [0-9]+ diverges from the reference"
    prints 'verify: 1 results diverged'
}

echo "llama-completion, also in its warm-up, whose status it drops"
for warmup in --no-warmup --warmup; do
    "${faulty[@]}" "${completion[@]}" $warmup &>"$output" </dev/null &
    ended_by_divergence $! "$output"
done

echo "ggml-rpc-server and its client"
start_server rpc "${faulty[@]}" ggml-rpc-server --device Scoria0
! "${completion[@]}" --rpc "$endpoint" --device RPC0 &>"$output" </dev/null || fail "the client's status is 0"
ended_by_divergence "$server" "$scratch/rpc.log"

echo "llama-server, at a request"
PLANTED_FAULT=gain-in-prompts start_server server "${faulty[@]}" llama-server -m "$model" -c 256 --no-warmup
request=(curl --silent --fail --noproxy '*')
until "${request[@]}" --output /dev/null "http://$endpoint/health"; do
    kill -0 "$server" 2>/dev/null || output=$scratch/server.log fail "llama-server ended before the request"
    sleep 0.2
done
! "${request[@]}" --data '{"prompt": "The capital of France is", "n_predict": 2}' "http://$endpoint/completion" ||
    fail "the request succeeded"
kill "$server" 2>/dev/null || true # one that has carried on ends with 0
ended_by_divergence "$server" "$scratch/server.log"
