# What differs between the hosts' programs. common.sh sources it.
# shellcheck disable=SC2034,SC2154 # variables are shared with common.sh and the tests

# test_architecture ARCHITECTURE ARGUMENT...: test-llama-archs on that one, and on Scoria alone if it can.
# device_in_architecture_table and $architectures_passed are how it names Scoria's device, and sums up.
# $wrong_on_the_cpu matches the cases of test-backend-ops that the host's own reference gets wrong.
# A program whose K-shift has no compute buffer prints $message_without_shift_buffer and exits with
# $status_without_shift_buffer.
if [[ $(scoria --version) == *'for ggml 0.23.'* ]]; then # llama.cpp v0.4.0
    accepted_counts=$here/accepted-v0.4.0.txt
    wrong_on_the_cpu='^SUM[(].*permute=.1,0' # it ignores the stride within a row
    status_without_shift_buffer=139 # its scheduler ignores the failed allocation, and segfaults
    message_without_shift_buffer='out of device memory'
    test_architecture() {
        LD_PRELOAD="$build/tests/host/libload-backends.so ${LD_PRELOAD:-}" test-llama-archs --seed 1 --arch "$@"
    }
    device_in_architecture_table() {
        scoria devices | sed -nE 's/^0: ([^ ]+).*/\1/p'
    }
    architectures_passed=OK # it prints no summary
else
    accepted_counts=$here/accepted.txt
    wrong_on_the_cpu='^$'
    status_without_shift_buffer=134
    message_without_shift_buffer='so the program stops: an update of the cache was lost.*out of device memory'
    test_architecture() {
        scoria run test-llama-archs --seed 1 --arch "^$1\$" "${@:2}"
    }
    device_in_architecture_table() {
        echo Scoria0
    }
    architectures_passed='all [0-9]+ test\(s\) passed'
fi
