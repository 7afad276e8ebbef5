// What the kernels share that take a block of 64 cells at a time. Eight neighbouring threads take a row of scores,
// eight cells each, and the workgroup goes over its rows in passes.

layout(constant_id = ATTENTION_KEY_WIDTH_CONSTANT) const uint KEY_WIDTH = 128; // widths are multiples of 8
layout(constant_id = ATTENTION_VALUE_WIDTH_CONSTANT) const uint VALUE_WIDTH = 128;

const uint BLOCK = ATTENTION_BLOCK;
const uint PASSES = ROWS * 8 / THREADS;

#define PASS_ROW(pass) ((pass) * (THREADS / 8) + THREAD / 8)

float largest_of(mat2x4 values) {
    const vec4 four = max(values[0], values[1]);
    return max(max(four.x, four.y), max(four.z, four.w));
}

float max_over_row(float value) {
    value = max(value, subgroupShuffleXor(value, 1));
    value = max(value, subgroupShuffleXor(value, 2));
    return max(value, subgroupShuffleXor(value, 4));
}

float sum_over_row(float value) {
    precise float sum = value;
    sum += subgroupShuffleXor(sum, 1);
    sum += subgroupShuffleXor(sum, 2);
    sum += subgroupShuffleXor(sum, 4);
    return sum;
}

float sum_of(mat2x4 values) {
    precise const vec4 four = values[0] + values[1];
    precise const float sum = (four.x + four.y) + (four.z + four.w);
    return sum;
}

// A thread's eight scores from its products, which are yet to be multiplied by `scale`: see product_scale.
mat2x4 scores_of(mat2x4 products, float scale, uvec4 mask_pairs, float factor) {
    if (args.soft_cap != 0) {
        FOR(i, 8) {
            products[i / 4][i % 4] = soft_capped(products[i / 4][i % 4], scale);
        }
        scale = args.soft_cap * LOG2_E;
    }
    const mat2x4 mask = unpack_f16x8(mask_pairs);
    [[unroll]] for (uint i = 0; i < 8; i++) {
        products[i / 4][i % 4] = score_of(products[i / 4][i % 4], scale, mask[i / 4][i % 4], factor);
    }
    return products;
}

float product_scale() {
    return args.soft_cap != 0 ? args.scale : args.scale * LOG2_E;
}
