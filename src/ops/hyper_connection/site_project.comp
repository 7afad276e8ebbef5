#version 460
// The first dispatch. GROUP.x is the slice and GROUP.y the group of rows. Every workgroup of a slice computes its
// streams, which is quicker than to wait for one that does. A thread then multiplies one unit of one row.
#include "ops/hyper_connection/site.glsl"
#define CODEBOOK args.codebook
#include "kernel/formats/format.glsl"

layout(constant_id = SITE_PROJECT_POSTS_CONSTANT) const bool POSTS = true;
layout(constant_id = SITE_PROJECT_PROJECTS_CONSTANT) const bool PROJECTS = true;

const uint STREAM_VEC4S = SITE_SLICE / 4, STREAM_UNITS = SITE_SLICE / 32, UNITS = HYPER_STREAMS * STREAM_UNITS;

// The odd lines keep neighbouring threads in different banks.
shared vec4 slice[UNITS][9];
shared float unit_sums[SITE_ROWS + 1][UNITS + 1];

mat4 post(uint column) {
    const mat4 old = load_streams(args.old_streams, column);
    const vec4 update = load_f32x4(column_address(args.update, 1, 0, column));
    const vec4 gates = gates_of(load_four(args.gates.mixes + TOKEN * args.gates.token_stride));
    mat4 mixing; // [from][to]
    [[unroll]] for (uint from = 0; from < HYPER_STREAMS; from++) {
        mixing[from] = load_f32x4(args.mixing + (TOKEN * HYPER_STREAMS + from) * 16);
    }
    const mat4 streams = outerProduct(update, gates) + old * transpose(mixing);
    if (GROUP.y == 0) {
        [[unroll]] for (uint stream = 0; stream < HYPER_STREAMS; stream++) {
            store_f32x4(column_address(args.streams, HYPER_STREAMS, stream, column), streams[stream]);
        }
    }
    return streams;
}

void main() {
    const uint own = THREAD % UNITS, row = THREAD / UNITS, first_column = GROUP.x * SITE_SLICE;
    const uint unit = (own / STREAM_UNITS * args.width + first_column) / 32 + own % STREAM_UNITS;
    Raw raw;
    if (PROJECTS) {
        raw = load_unit(args.projection + (GROUP.y * SITE_ROWS + row) * args.projection_stride, unit,
                        HYPER_STREAMS * args.width);
    }
    if (THREAD < STREAM_VEC4S) {
        const uint column = first_column + 4 * THREAD;
        const mat4 streams = POSTS ? post(column) : load_streams(args.streams, column);
        [[unroll]] for (uint stream = 0; stream < HYPER_STREAMS; stream++) {
            slice[stream * STREAM_UNITS + THREAD / 8][THREAD % 8] = streams[stream];
        }
    }
    if (!PROJECTS) {
        return;
    }
    barrier();

    const Unit weights = decode_unit(raw, unit);
    vec4 products = vec4(0), squares = vec4(0);
    [[unroll]] for (uint vec = 0; vec < 8; vec++) {
        const uint run = run_of(own, vec / 4);
        const vec4 values = slice[run / 2][run % 2 * 4 + vec % 4];
        products += values * unit_vec4(weights, vec / 4, vec % 4);
        precise vec4 small = values * NORM_PRESCALE;
        squares += small * small;
    }
    unit_sums[row][own] = dot(products, vec4(1));
    if (row == 0) {
        unit_sums[SITE_ROWS][own] = dot(squares, vec4(1));
    }
    barrier();

    if (THREAD < SITE_ROWS + uint(GROUP.y == 0)) {
        float sum = 0;
        [[unroll]] for (uint i = 0; i < UNITS; i++) {
            sum += unit_sums[THREAD][i];
        }
        store_f32(sum_address(THREAD < SITE_ROWS ? GROUP.y * SITE_ROWS + THREAD : HYPER_MIXES, GROUP.x), sum);
    }
}
