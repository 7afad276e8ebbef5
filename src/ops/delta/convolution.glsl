// For delta_tokens.comp with one token: the convolution and the SILU that give a workgroup its query, its key and
// its values, with the same bits as ssm_conv.comp.

const uint CONVOLVED = (2 * HEAD_SIZE + COLUMNS + THREADS - 1) / THREADS; // channels for each thread
vec4 windows[CONVOLVED], taps[CONVOLVED];

void fetch_window(uint n, delta_vectors vectors, uint head, uint element) {
    const u64 channel_bytes = first_row_address(vectors, head, 0) + 4 * element - args.samples;
    const u64 offset = channel_bytes + SEQUENCE * vectors.sequence_stride, history = args.history + 3 * offset;
    windows[n] = vec4(load_f32(history), load_f32(history + 4), load_f32(history + 8), load_f32(args.samples + offset));
    taps[n] = load_f32x4(args.filters + 4 * channel_bytes);
}

void fetch_windows() {
    [[unroll]] for (uint n = 0; n < CONVOLVED; n++) {
        const uint index = n * THREADS + THREAD, column = GROUP.x * COLUMNS + index - 2 * HEAD_SIZE;
        if (index < HEAD_SIZE) {
            fetch_window(n, args.queries, HEAD % args.key_heads, index);
        } else if (index < 2 * HEAD_SIZE) {
            fetch_window(n, args.keys, HEAD % args.key_heads, index - HEAD_SIZE);
        } else if (index < 2 * HEAD_SIZE + COLUMNS) {
            fetch_window(n, args.values, HEAD, min(column, HEAD_SIZE - 1));
        }
    }
}

// Replaces what was fetched for the token. Its place in the block serves to pass the results round.
void convolve_fetched() {
    [[unroll]] for (uint n = 0; n < CONVOLVED; n++) {
        precise float sum = 0;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            sum = fma(windows[n][i], taps[n][i], sum);
        }
        const uint index = n * THREADS + THREAD;
        const float result = silu(sum);
        if (index < HEAD_SIZE) {
            block_queries[0][index / 4][index % 4] = result;
        } else if (index < 2 * HEAD_SIZE) {
            block_keys[0][index / 4 - VEC4S][index % 4] = result;
        } else if (index < 2 * HEAD_SIZE + COLUMNS) {
            block_values[0][index - 2 * HEAD_SIZE] = result;
        }
    }
    barrier();
    if (THREAD < VEC4S) {
        fetched.queries[0] = block_queries[0][THREAD];
        fetched.keys[0] = block_keys[0][THREAD];
    }
    if (THREAD < COLUMNS) {
        fetched_values[0] = block_values[0][THREAD];
    }
}
