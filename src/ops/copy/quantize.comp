#version 460
// Four lanes share a block. Each holds a vec4 from both halves, which is one word of a format of nibbles.
#include "ops/copy/quantize.h"
#define ARGUMENTS quantize_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/index_report.glsl"
#include "kernel/glsl/divide.glsl"
#include "kernel/glsl/walk.glsl"

layout(constant_id = QUANTIZE_SOURCE_TYPE_CONSTANT) const uint SOURCE_TYPE = ELEMENT_F32;
layout(constant_id = QUANTIZE_TARGET_TYPE_CONSTANT) const uint TARGET_TYPE = QUANTIZE_Q8_0;
layout(constant_id = QUANTIZE_LOADS_VEC4_CONSTANT) const bool LOADS_VEC4 = true;
layout(constant_id = QUANTIZE_INDEX_BYTES_CONSTANT) const uint INDEX_BYTES = 0; // 0 without indices

#define PART (LANE % QUANTIZE_LANES)
#define FOR_SIDES [[unroll]] for (uint side = 0; side < 2; side++)
#define FOR_COMPONENTS [[unroll]] for (uint i = 0; i < 4; i++)
#define ACROSS_BLOCK(combine, value) \
    value = combine(value, subgroupShuffleXor(value, 1)); \
    value = combine(value, subgroupShuffleXor(value, 2))

const bool HAS_LEAST = TARGET_TYPE == QUANTIZE_Q4_1 || TARGET_TYPE == QUANTIZE_Q5_1;
const bool HAS_FIFTH_BITS = TARGET_TYPE == QUANTIZE_Q5_0 || TARGET_TYPE == QUANTIZE_Q5_1;
const uint TOP_CODE = HAS_FIFTH_BITS ? 31 : 15;
const float IQ4_LEVELS[16] = float[](-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113);

struct Block {
    float scale, least;
    uvec4 codes[2];
};

vec4 values[2];

uint place_of(uint side) {
    return 16 * side + 4 * PART;
}

float greatest_of(vec4 vec) {
    float greatest = max(max(vec.x, vec.y), max(vec.z, vec.w));
    ACROSS_BLOCK(max, greatest);
    return greatest;
}

float greatest_magnitude() {
    return greatest_of(max(abs(values[0]), abs(values[1])));
}

// The first of the values of greatest magnitude.
float extreme_value() {
    const float magnitude = greatest_magnitude();
    uint first = ~0u; // twice its place, plus its sign
    FOR_SIDES FOR_COMPONENTS {
        if (abs(values[side][i]) == magnitude) {
            first = min(first, 2 * (place_of(side) + i) + uint(values[side][i] < 0));
        }
    }
    ACROSS_BLOCK(min, first);
    return uintBitsToFloat(floatBitsToUint(magnitude) | (first << 31));
}

float inverse_or_zero(float scale) {
    return scale != 0 ? divide_exactly(1, scale) : 0;
}

// As llama.cpp's x86 backend does it. The reference quantiser breaks ties, which are common in bf16, otherwise.
Block round_to_bytes() {
    const float magnitude = greatest_magnitude();
    const float inverse = magnitude != 0 ? divide_exactly(127, magnitude) : 0;
    return Block(divide_exactly(magnitude, 127), 0,
                 uvec4[](uvec4(ivec4(roundEven(values[0] * inverse))) & 0xffu,
                         uvec4(ivec4(roundEven(values[1] * inverse))) & 0xffu));
}

Block round_to_even_steps() {
    float zero_code = HAS_LEAST ? 0 : (TOP_CODE + 1) / 2;
    Block block;
    if (HAS_LEAST) {
        block.least = -greatest_of(-min(values[0], values[1]));
        block.scale = divide_exactly(greatest_of(max(values[0], values[1])) - block.least, TOP_CODE);
    } else {
        block.least = 0;
        block.scale = divide_exactly(extreme_value(), -zero_code);
    }
    const float inverse = inverse_or_zero(block.scale);
    FOR_SIDES {
        precise const vec4 shifted = (values[side] - block.least) * inverse + (zero_code + 0.5);
        block.codes[side] = min(uvec4(shifted), TOP_CODE);
    }
    return block;
}

// In the order of the block's elements.
float sum_in_order(vec4 terms[2]) {
    precise float sum = 0;
    FOR_SIDES {
        [[unroll]] for (uint part = 0; part < QUANTIZE_LANES; part++) {
            const vec4 vec = subgroupShuffle(terms[side], LANE - PART + part);
            FOR_COMPONENTS { sum += vec[i]; }
        }
    }
    return sum;
}

// Takes the nearest levels, then fits the scale by least squares, weighted by the squares of the values.
Block round_to_levels() {
    const float extreme = extreme_value();
    const bool is_zero = abs(extreme) < 1e-15;
    const float inverse = inverse_or_zero(divide_exactly(extreme, IQ4_LEVELS[0]));
    Block block;
    vec4 products[2], squares[2];
    FOR_SIDES {
        precise const vec4 scaled = values[side] * inverse;
        vec4 level = vec4(IQ4_LEVELS[0]);
        block.codes[side] = uvec4(0);
        [[unroll]] for (uint code = 1; code < 16; code++) {
            const bvec4 reaches = greaterThanEqual(scaled, vec4(IQ4_LEVELS[code - 1] + IQ4_LEVELS[code]) / 2);
            level = mix(level, vec4(IQ4_LEVELS[code]), reaches);
            block.codes[side] += uvec4(reaches);
        }
        precise const vec4 weighted = values[side] * values[side] * level;
        precise const vec4 product = weighted * values[side], square = weighted * level;
        products[side] = product;
        squares[side] = square;
    }
    const float product = sum_in_order(products), square = sum_in_order(squares);
    block.scale = !is_zero && square > 0 ? divide_exactly(product, square) : 0;
    block.least = 0;
    return block;
}

// Blocks are aligned to two bytes only.
void store_bytes(u64 address, uvec4 bytes) {
    store_u16(address, bytes.x | (bytes.y << 8));
    store_u16(address + 2, bytes.z | (bytes.w << 8));
}

void store_block(u64 address, Block block) {
    if (PART < (HAS_LEAST ? 2 : 1)) {
        store_u16(address + 2 * PART, convert_to_f16(PART == 0 ? block.scale : block.least));
    }
    address += HAS_LEAST ? 4 : 2;
    if (TARGET_TYPE == QUANTIZE_Q8_0) {
        FOR_SIDES { store_bytes(address + place_of(side), block.codes[side]); }
        return;
    }
    if (HAS_FIFTH_BITS) {
        uint bits = 0;
        FOR_SIDES FOR_COMPONENTS { bits |= (block.codes[side][i] >> 4) << (place_of(side) + i); }
        bits |= subgroupShuffleXor(bits, 1);
        bits |= subgroupShuffleXor(bits, 2);
        if (PART < 2) {
            store_u16(address + 2 * PART, (bits >> (16 * PART)) & 0xffffu);
        }
        address += 4;
    }
    store_bytes(address + place_of(0), (block.codes[0] & 15u) | ((block.codes[1] & 15u) << 4));
}

void main() {
    uvec4 index;
    if (!walk_index(1, index)) {
        return;
    }
    index.x /= QUANTIZE_LANES;
    FOR_SIDES {
        const u64 source = address_of(args.source, index) + place_of(side) * args.element_stride;
        if (LOADS_VEC4) {
            values[side] = load_elements(SOURCE_TYPE, 4, source);
        } else {
            FOR_COMPONENTS { values[side][i] = load_element(SOURCE_TYPE, source + i * args.element_stride); }
        }
    }
    if (INDEX_BYTES != 0) {
        index.y = load_row_index(address_of(args.indices, index), INDEX_BYTES == 8);
    }
    const Block block = TARGET_TYPE == QUANTIZE_Q8_0     ? round_to_bytes()
                        : TARGET_TYPE == QUANTIZE_IQ4_NL ? round_to_levels()
                                                         : round_to_even_steps();
    if (index.y < args.target_rows) {
        store_block(address_of(args.target, index), block);
    } else {
        report_index(args.index_report, index.y, args.target_rows);
    }
}
