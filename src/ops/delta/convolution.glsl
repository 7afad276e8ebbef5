// For delta_tokens.comp with one block of tokens: the convolution that gives a workgroup its queries, keys and values.
#include "kernel/glsl/convolution.glsl"

float convolution_bias(uint channel) {
    return 0;
}

u64 history_address(uint channel) {
    return args.history + HISTORY * (u64(SEQUENCE) * args.values.token_stride + channel);
}

u64 fresh_address(uint channel, uint token) {
    return args.samples + SEQUENCE * args.values.sequence_stride + (token * args.values.token_stride + channel);
}

uint first_channel(delta_vectors vectors, uint head) {
    return uint(vectors.address) - uint(args.samples) + head * vectors.head_stride;
}

// Fills in the fetched queries, keys and values.
void convolve_block() {
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        const uint token = (n * THREADS + THREAD) / VEC4S, own = 16 * (THREAD % VEC4S);
        if (token < TOKENS) {
            const uint head = HEAD % args.key_heads;
            fetched.queries[n] = convolve_vec4(first_channel(args.queries, head) + own, IS_ONE_TOKEN ? 0 : token);
            fetched.keys[n] = convolve_vec4(first_channel(args.keys, head) + own, IS_ONE_TOKEN ? 0 : token);
        }
    }
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint token = value_index(n) / COLUMNS, column = GROUP.x * COLUMNS + value_index(n) % COLUMNS;
        if (token < TOKENS && column_exists(column)) {
            fetched_values[n] = convolve_value(first_channel(args.values, HEAD) + 4 * column, IS_ONE_TOKEN ? 0 : token);
        }
    }
}
