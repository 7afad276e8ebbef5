#include "cases/noise.h"

#include <math.h>

#include "base/random.h"
#include "cases/elements.h"
#include "cases/float64.h"

// The largest relative errors. That of f32 is 8 ulps, for a few operations and Vulkan's inexact division.
#define F32_ERROR 0x1p-20F
#define F16_ERROR 0x1p-11F
#define BF16_ERROR 0x1p-8F

// The activations that share an int8 scale on the CPU. Smaller blocks, as Scoria's of 16, lose less.
#define Q8_0_BLOCK 32
#define Q8_K_BLOCK 256

struct precision {
    float relative_error; // 0 for an operand that is taken as it is
    int64_t int8_block;   // 0 if it is not quantised
};

// Of an operand whose dot products are with a tensor of this type. Matrix units take f16 even beside f32.
static struct precision precision_beside(enum ggml_type type) {
    const int64_t block = ggml_blck_size(type) == Q8_K_BLOCK ? Q8_K_BLOCK : Q8_0_BLOCK;
    return (struct precision){type == GGML_TYPE_BF16 ? BF16_ERROR : F16_ERROR,
                              ggml_is_quantized(type) ? block : 0};
}

// Weights and keys get no noise: a relative error in one factor of a term stands for that in the other.
static struct precision precision_of(const struct ggml_tensor *node, int slot) {
    const struct precision exact = {0};
    GGML_ASSERT(node->src[0]);
    switch (float64_covers(node) ? tensor_op(node) : OP_NONE) {
    case OP_MUL_MAT:
    case OP_MUL_MAT_ID: return slot == 1 ? precision_beside(node->src[0]->type) : exact;
    case OP_FLASH_ATTN_EXT:
        return slot == 0   ? precision_beside(node->src[1]->type)
               : slot == 2 ? (struct precision){F16_ERROR}
                           : exact;
    case OP_LIGHTNING_INDEXER: return slot == 0 ? (struct precision){F16_ERROR} : exact;
    default: break;
    }
    // At a tie of ARGMAX or a step of FLOOR, noise would make a wrong answer look like rounding.
    const bool is_discrete = node->type == GGML_TYPE_I32 || tensor_op(node) == OP_UNARY;
    return node->src[slot]->type == GGML_TYPE_F32 && !is_discrete ? (struct precision){F32_ERROR} : exact;
}

// Beside an outlier, whatever is under half a step becomes 0. Those errors are not random: trained weights
// can add them all up with one sign.
static void add_int8_noise(float *values, int64_t count, uint64_t *random) {
    float peak = 0;
    for (int64_t i = 0; i < count; i++) {
        peak = fmaxf(peak, fabsf(values[i]));
    }
    const float half_step = peak / 127 / 2;
    for (int64_t i = 0; i < count; i++) {
        values[i] = fabsf(values[i]) < half_step ? 0 : values[i] + half_step * random_float(random, -1, 1);
    }
}

static void add_noise(float *row, int64_t width, struct precision precision, uint64_t *random) {
    for (int64_t i = 0; precision.int8_block && i < width; i += precision.int8_block) {
        add_int8_noise(row + i, (int64_t)min_u64(precision.int8_block, width - i), random);
    }
    for (int64_t i = 0; i < width; i++) {
        row[i] *= 1 + precision.relative_error * random_float(random, -1, 1);
    }
}

static struct ggml_tensor contiguous_copy(const struct ggml_tensor *source) {
    struct ggml_tensor copy = {.type = GGML_TYPE_F32, .nb = {sizeof(float)}, .data = elements_read(source)};
    memcpy(copy.ne, source->ne, sizeof copy.ne);
    for (int dim = 1; dim < GGML_MAX_DIMS; dim++) {
        copy.nb[dim] = copy.nb[dim - 1] * copy.ne[dim - 1];
    }
    return copy;
}

bool noisy_node_init(struct noisy_node *noisy, const struct ggml_tensor *node, uint64_t *random,
                     struct error *error) {
    *noisy = (struct noisy_node){*node};
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        const struct ggml_tensor *source = node->src[slot];
        if (!source) {
            continue;
        }
        const struct precision precision = precision_of(node, slot);
        if (precision.relative_error == 0) {
            continue;
        }
        struct ggml_tensor *copy = noisy->node.src[slot] = &noisy->sources[slot];
        *copy = contiguous_copy(source);
        if (!copy->data) {
            return error_set(error, "out of host memory");
        }
        for (int64_t row = 0; row < ggml_nrows(copy); row++) {
            add_noise((float *)copy->data + row * copy->ne[0], copy->ne[0], precision, random);
        }
    }
    return true;
}

void noisy_node_finish(struct noisy_node *noisy) {
    for (int slot = 0; slot < GGML_MAX_SRC; slot++) {
        free(noisy->sources[slot].data);
    }
}
