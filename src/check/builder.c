#include "check/builder.h"

#include <math.h>
#include <string.h>

#include "cases/elements.h"

#define MOST_TENSORS 64
// Some quantisers are slow, so all blocks after these are copies.
#define QUANTISED_BLOCKS 61
#define UNUSED_SOURCE (GGML_MAX_SRC - 1)
#define UNUSED_WORD 14

static size_t index_of(const struct family *family, const char *name) {
    size_t index = 0;
    while (strcmp(case_parameter(family, index)->name, name) != 0) {
        index++;
        GGML_ASSERT(index < case_parameter_count(family));
    }
    return index;
}

int given_choice(const struct builder *builder, const char *name) {
    return builder->test_case->choices[index_of(builder->test_case->family, name)];
}

static const char *given_text(const struct builder *builder, const char *name, int *length) {
    const struct test_case *test_case = builder->test_case;
    const size_t index = index_of(test_case->family, name);
    return parameter_value(case_parameter(test_case->family, index), test_case->choices[index], length);
}

float given_number(const struct builder *builder, const char *name) {
    int length = 0;
    return strtof(given_text(builder, name, &length), NULL);
}

int64_t given_integer(const struct builder *builder, const char *name) {
    return (int64_t)given_number(builder, name);
}

enum ggml_type given_type(const struct builder *builder, const char *name) {
    int length = 0;
    const char *text = given_text(builder, name, &length);
    for (enum ggml_type type = 0; type < GGML_TYPE_COUNT; type++) {
        if (ggml_type_size(type) && is_word(ggml_type_name(type), text, length)) {
            return type;
        }
    }
    GGML_ABORT("ggml has no type %.*s", length, text);
}

enum spacing given_spacing(const struct builder *builder) {
    return given_choice(builder, "layout");
}

static struct ggml_tensor *lay_out(struct builder *builder, const struct operand *operand) {
    const int64_t *ne = operand->ne;
    if (operand->spacing == SPACING_PACKED) {
        return ggml_new_tensor(builder->context, operand->type, GGML_MAX_DIMS, ne);
    }
    const size_t block_bytes = ggml_type_size(operand->type);
    const int first = operand->spacing == SPACING_PERMUTED ? (int)random_integer(&builder->random, 1, 2) : 0;
    size_t strides[3], bytes = ggml_row_size(operand->type, ne[0]);
    for (int i = 0; i < 3; i++) {
        const int dim = (first + i) % 3;
        strides[dim] = bytes + block_bytes * random_integer(&builder->random, 0, 5);
        bytes = strides[dim] * ne[dim + 1];
    }
    const size_t offset = block_bytes * random_integer(&builder->random, 1, 9);
    struct ggml_tensor *whole =
        ggml_new_tensor_1d(builder->context, operand->type,
                           (int64_t)((offset + bytes) / block_bytes) * ggml_blck_size(operand->type));
    return ggml_view_4d(builder->context, whole, ne[0], ne[1], ne[2], ne[3], strides[0], strides[1],
                        strides[2], offset);
}

static void draw_row(struct builder *builder, const struct operand *operand, float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        values[i] =
            operand->is_distinct ? (float)i : random_float(&builder->random, operand->least, operand->most);
    }
    for (int64_t i = 0; operand->is_distinct && i < operand->ne[0]; i++) {
        GGML_ASSERT(i < count);
        const int64_t other = random_integer(&builder->random, i, count - 1);
        const float value = values[other];
        values[other] = values[i];
        values[i] = value;
    }
}

static void copy_blocks(struct builder *builder, const struct ggml_tensor *tensor, int64_t first_row) {
    const int64_t blocks = tensor->ne[0] / ggml_blck_size(tensor->type);
    const int64_t originals = first_row * blocks;
    GGML_ASSERT(originals > 0);
    char *data = tensor->data;
    for (int64_t block = originals; block < ggml_nrows(tensor) * blocks; block++) {
        const int64_t other = random_integer(&builder->random, 0, originals - 1);
        memcpy(data + elements_row_offset(tensor, block / blocks) + block % blocks * tensor->nb[0],
               data + elements_row_offset(tensor, other / blocks) + other % blocks * tensor->nb[0],
               tensor->nb[0]);
    }
}

static void fill(struct builder *builder, const struct ggml_tensor *tensor, const struct operand *operand) {
    const int64_t count = operand->is_distinct ? (int64_t)operand->most : tensor->ne[0];
    float *values = calloc(count, sizeof *values);
    GGML_ASSERT(values);
    const int64_t block_size = ggml_blck_size(tensor->type);
    int64_t row = 0;
    for (; row < ggml_nrows(tensor) && (block_size == 1 || row * count < QUANTISED_BLOCKS * block_size);
         row++) {
        draw_row(builder, operand, values, count);
        elements_write_row(tensor, row, values);
    }
    copy_blocks(builder, tensor, row);
    free(values);
}

struct ggml_tensor *builder_operand(struct builder *builder, struct operand operand) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        operand.ne[dim] = operand.ne[dim] ? operand.ne[dim] : 1;
    }
    if (operand.least == 0 && operand.most == 0) {
        operand.least = -1;
        operand.most = 1;
    }
    // Values depend on the operand's own shape alone, so that shrinking a case leaves the other operands as
    // they are.
    uint64_t random = hash_mix(builder->seed, builder->block_count);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        random = hash_mix(random, operand.ne[dim]);
    }
    builder->random = ~random;
    struct ggml_tensor *tensor = lay_out(builder, &operand);
    builder->random = random;
    struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    whole->data = builder->blocks[builder->block_count++] = malloc(ggml_nbytes(whole));
    GGML_ASSERT(whole->data);
    memset(whole->data, 0xff, ggml_nbytes(whole));
    tensor->data = (char *)whole->data + tensor->view_offs;
    fill(builder, tensor, &operand);
    return tensor;
}

struct ggml_tensor *builder_run(struct builder *builder, const struct test_case *test_case, uint64_t seed) {
    *builder = (struct builder){test_case,
                                ggml_init((struct ggml_init_params){
                                    .mem_size = MOST_TENSORS * ggml_tensor_overhead(), .no_alloc = true}),
                                hash_mix(seed, test_case->family->op)};
    struct ggml_tensor *node = test_case->family->build(builder);
    enum { NONE, SOURCE, WORD } unknown = given_choice(builder, "unknown");
    if (node && unknown == SOURCE) {
        node->src[UNUSED_SOURCE] = OPERAND(builder, {1});
    } else if (node && unknown == WORD) {
        node->op_params[UNUSED_WORD] = 1;
    }
    return unknown == WORD && test_case->family->op == GGML_OP_ROPE ? NULL : node; // which uses every word
}

void builder_finish(struct builder *builder) {
    for (size_t i = 0; i < builder->block_count; i++) {
        free(builder->blocks[i]);
    }
    ggml_free(builder->context);
}
