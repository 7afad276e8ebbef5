# For tests that start servers on loopback. Source it after common.sh.
# shellcheck disable=SC2034,SC2154 # variables are shared with common.sh and the tests
servers=()
trap 'kill "${servers[@]}" 2>/dev/null || true; rm -rf "$scratch"' EXIT

# wait_for_line FILE REGEX PROCESS
wait_for_line() {
    until grep -aqE -- "$2" "$1"; do
        kill -0 "$3" 2>/dev/null || output=$1 fail "the process ended before it printed: $2"
        sleep 0.1
    done
}

# start_server NAME PROGRAM ARGUMENT...: on Scoria. Sets $endpoint and $server, and logs to $scratch/NAME.log.
start_server() {
    local port
    port=$("${PYTHON:-python3}" -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    scoria run "${@:2}" --host 127.0.0.1 --port "$port" &>"$scratch/$1.log" </dev/null &
    server=$!
    servers+=("$server")
    endpoint=127.0.0.1:$port
    until (: <"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do
        kill -0 "$server" 2>/dev/null || output=$scratch/$1.log fail "$2 did not start"
        sleep 0.1
    done
}
