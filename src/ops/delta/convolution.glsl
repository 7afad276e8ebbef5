// For delta_tokens.comp with at most BLOCK tokens: the convolution and the SILU that give a workgroup its queries, its
// keys and its values, with the same bits as ssm_conv.comp.

const uint CONVOLVED = (2 * HEAD_SIZE + COLUMNS + THREADS - 1) / THREADS; // channels for each thread
vec4 windows[CONVOLVED], taps[CONVOLVED];
uint channel_bytes[CONVOLVED]; // from a token's first sample to the thread's

bool has_channel(uint n) {
    return n * THREADS + THREAD < 2 * HEAD_SIZE + COLUMNS;
}

u64 sample_address(uint n, uint token) {
    return args.samples + SEQUENCE * args.values.sequence_stride + (token * args.values.token_stride + channel_bytes[n]);
}

void fetch_windows() {
    [[unroll]] for (uint n = 0; n < CONVOLVED; n++) {
        const uint index = n * THREADS + THREAD, column = GROUP.x * COLUMNS + index - 2 * HEAD_SIZE;
        const u64 element = index < HEAD_SIZE       ? first_row_address(args.queries, HEAD % args.key_heads, 0) + 4 * index
                            : index < 2 * HEAD_SIZE ? first_row_address(args.keys, HEAD % args.key_heads, 0) + 4 * (index - HEAD_SIZE)
                                                    : first_row_address(args.values, HEAD, 0) + 4 * min(column, HEAD_SIZE - 1);
        channel_bytes[n] = uint(element - args.samples);
        if (has_channel(n)) {
            const u64 history = args.history + 3 * (u64(SEQUENCE) * args.values.token_stride + channel_bytes[n]);
            windows[n] = vec4(load_f32(history), load_f32(history + 4), load_f32(history + 8), load_f32(sample_address(n, 0)));
            taps[n] = load_f32x4(args.filters + 4 * channel_bytes[n]);
        }
    }
}

void convolve_token(uint token) {
    [[unroll]] for (uint n = 0; n < CONVOLVED; n++) {
        precise float sum = 0;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            sum = fma(windows[n][i], taps[n][i], sum);
        }
        if (has_channel(n) && token + 1 < args.tokens) {
            windows[n] = vec4(windows[n].yzw, load_f32(sample_address(n, token + 1)));
        }
        const uint index = n * THREADS + THREAD;
        const float result = silu(sum);
        if (index < HEAD_SIZE) {
            block_queries[token][index / 4][index % 4] = result;
        } else if (index < 2 * HEAD_SIZE) {
            block_keys[token][index / 4 - VEC4S][index % 4] = result;
        } else if (has_channel(n)) {
            block_values[token][index - 2 * HEAD_SIZE] = result;
        }
    }
}

// Replaces what was fetched for the block. The tokens' places in it serve to pass the results round.
void convolve_block() {
    [[dont_unroll]] for (uint token = 0; token < args.tokens; token++) {
        convolve_token(token);
    }
    barrier();
    [[unroll]] for (uint n = 0; n < FETCHED_VEC4S; n++) {
        const uint token = (n * THREADS + THREAD) / VEC4S;
        if (token < args.tokens) {
            fetched.queries[n] = block_queries[token][THREAD % VEC4S];
            fetched.keys[n] = block_keys[token][THREAD % VEC4S];
        }
    }
    [[unroll]] for (uint n = 0; n < FETCHED_VALUES; n++) {
        const uint index = n * THREADS + THREAD;
        if (index < args.tokens * COLUMNS) {
            fetched_values[n] = block_values[index / COLUMNS][index % COLUMNS];
        }
    }
}
