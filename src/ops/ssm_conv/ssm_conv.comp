// A causal convolution along time, with one filter for each channel. Results are packed along channels. Where
// samples are packed along time, prompts turn a tile around in shared memory.
#version 460
#include "ops/ssm_conv/ssm_conv.h"
#define ARGUMENTS ssm_conv_arguments
#include "kernel/glsl/kernel.glsl"

#include "kernel/glsl/activation.glsl"
#include "kernel/glsl/index_report.glsl"

layout(constant_id = SSM_CONV_WIDTH_CONSTANT) const uint WIDTH = 4;
layout(constant_id = SSM_CONV_STAGED_CONSTANT) const bool STAGED = false;
layout(constant_id = SSM_CONV_BIASED_CONSTANT) const bool BIASED = false;
layout(constant_id = SSM_CONV_SILU_CONSTANT) const bool SILU = false;
layout(constant_id = SSM_CONV_HAS_HISTORY_CONSTANT) const bool HAS_HISTORY = false;
layout(constant_id = SSM_CONV_TOKENS_CONSTANT) const uint TOKENS = 1; // of a workgroup
layout(constant_id = SSM_CONV_NAMES_SLOTS_CONSTANT) const bool NAMES_SLOTS = false;

const uint CHANNELS = STAGED ? SSM_CONV_TILE_CHANNELS : THREADS;
const uint THREAD_TOKENS = TOKENS * CHANNELS / THREADS;
const uint SPAN = TOKENS + WIDTH - 1;
shared float tile[STAGED ? CHANNELS : 1][SPAN | 1]; // an odd pitch avoids bank conflicts

// Places outside the tensor repeat its edge; no result that is stored depends on them.
float load_at(uint channel, uint time) {
    const uint HISTORY = HAS_HISTORY ? WIDTH - 1 : 0;
    const uvec4 place = uvec4(min(time, args.tokens + WIDTH - 2), min(channel, args.channels - 1), GROUP.z, 0);
    return load_f32(place.x < HISTORY ? address_of(args.history, place)
                                      : address_of(args.samples, place - uvec4(HISTORY, 0, 0, 0)));
}

float load_sample(uint tile_channel, uint position) {
    return load_at(GROUP.x * CHANNELS + tile_channel, GROUP.y * TOKENS + position);
}

void store_window(uint channel, uint window) {
    const uint age = args.windows - 1 - window;
    const uint slot = NAMES_SLOTS ? load_u32(args.window_slots + window * 4) : age;
    float samples[WIDTH];
    [[unroll]] for (uint i = 0; i < WIDTH - 1; i++) {
        samples[i] = load_at(channel, args.tokens - age + i);
    }
    if (slot >= args.slots) {
        report_index(args.index_report, slot, args.slots);
        return;
    }
    const u64 history = args.next_history + slot * args.slot_stride + GROUP.z * args.next_stride;
    [[unroll]] for (uint i = 0; i < WIDTH - 1; i++) {
        store_f32(history + (u64(channel) * (WIDTH - 1) + i) * 4, samples[i]);
    }
}

void stage_tile() {
    const uint SAMPLES = (CHANNELS * SPAN + THREADS - 1) / THREADS;
    float samples[SAMPLES];
    [[unroll]] for (uint n = 0; n < SAMPLES; n++) {
        const uint index = n * THREADS + THREAD;
        samples[n] = load_sample(index / SPAN, index % SPAN);
    }
    [[unroll]] for (uint n = 0; n < SAMPLES; n++) {
        const uint index = n * THREADS + THREAD;
        if (index < CHANNELS * SPAN) {
            tile[index / SPAN][index % SPAN] = samples[n];
        }
    }
    barrier();
}

void main() {
    const uint tile_channel = THREAD % CHANNELS;
    const uint channel = GROUP.x * CHANNELS + tile_channel;
    const uint readable_channel = min(channel, args.channels - 1);
    float filter_taps[WIDTH];
    [[unroll]] for (uint i = 0; i < WIDTH; i++) {
        filter_taps[i] = load_f32(address_of(args.filters, uvec4(i, readable_channel, 0, 0)));
    }
    const float bias = BIASED ? load_f32(args.biases + 4 * u64(readable_channel)) : 0;
    if (STAGED) {
        stage_tile();
    }

    const uint first = THREAD / CHANNELS * THREAD_TOKENS;
    float window[THREAD_TOKENS + WIDTH - 1];
    [[unroll]] for (uint i = 0; i < THREAD_TOKENS + WIDTH - 1; i++) {
        window[i] = STAGED ? tile[tile_channel][first + i] : load_sample(tile_channel, first + i);
    }
    if (HAS_HISTORY && GROUP.y == 0 && channel < args.channels) {
        [[dont_unroll]] for (uint window = 0; window < args.windows; window++) {
            store_window(channel, window);
        }
    }
    const uint first_token = GROUP.y * TOKENS + first;
    const u64 target = address_of(args.result, uvec4(channel, first_token, GROUP.z, 0));
    [[unroll]] for (uint t = 0; t < THREAD_TOKENS; t++) {
        precise float sum = 0;
        [[unroll]] for (uint i = 0; i < WIDTH; i++) {
            sum = fma(window[t + i], filter_taps[i], sum);
        }
        sum += bias;
        if (channel < args.channels && first_token + t < args.tokens) {
            store_f32(target + t * args.result.stride[1], SILU ? silu(sum) : sum);
        }
    }
}
