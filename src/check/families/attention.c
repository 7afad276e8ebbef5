// FLASH_ATTN_EXT, and the ops that make up attention without it.
#include <math.h>

#include "check/families/list.h"

// Hides later cells from earlier tokens, and a quarter of the others at random.
static struct ggml_tensor *mask_of(struct builder *builder, int64_t cells, int64_t tokens) {
    struct ggml_tensor *mask = OPERAND(builder, {cells, tokens}, GGML_TYPE_F16);
    for (int64_t i = 0; i < cells * tokens; i++) {
        const int64_t cell = i % cells, token = i / cells;
        if (cell > 0 && (cell > cells - tokens + token || random_integer(&builder->random, 0, 3) == 0)) {
            ((ggml_fp16_t *)mask->data)[i] = ggml_fp32_to_fp16(-INFINITY);
        }
    }
    return mask;
}

const struct parameter attention_parameters[] = {{"type", "f16 f32 bf16 q8_0 q4_0"},
                                                 {"head_size", "64 96 128 256 576"},
                                                 {"tokens", "1 2 8 9 17 65"},
                                                 {"cells", "256 15 113 512 1025"},
                                                 {"kv_heads", "1 2"},
                                                 {"group", "1 3 8"},
                                                 {"mask", "1 0", DRAWN_SELDOM},
                                                 {"sinks", "0 1", DRAWN_SELDOM},
                                                 {"max_bias", "0 8", DRAWN_SELDOM},
                                                 {"soft_cap", "0 2", DRAWN_SELDOM},
                                                 LAYOUTS,
                                                 {0}};

struct ggml_tensor *build_attention(struct builder *builder) {
    const bool is_masked = given_integer(builder, "mask");
    if (!is_masked && given_choice(builder, "max_bias")) {
        return NULL;
    }
    const int64_t size = given_integer(builder, "head_size"), value_size = size == 576 ? 512 : size;
    const int64_t tokens = given_integer(builder, "tokens"), cells = given_integer(builder, "cells");
    const int64_t kv_heads = given_integer(builder, "kv_heads"),
                  heads = kv_heads * given_integer(builder, "group");
    const enum ggml_type type = given_type(builder, "type");
    const enum spacing spacing = given_spacing(builder);
    struct ggml_tensor *queries = OPERAND(builder, {size, tokens, heads}, GGML_TYPE_F32, spacing, -4, 4);
    struct ggml_tensor *keys = OPERAND(builder, {size, cells, kv_heads}, type, spacing);
    struct ggml_tensor *values = OPERAND(builder, {value_size, cells, kv_heads}, type, spacing);
    struct ggml_tensor *node = ggml_flash_attn_ext(
        builder->context, queries, keys, values, is_masked ? mask_of(builder, cells, tokens) : NULL,
        1 / sqrtf((float)size), given_number(builder, "max_bias"), given_number(builder, "soft_cap"));
    ggml_flash_attn_ext_add_sinks(node, given_choice(builder, "sinks") ? OPERAND(builder, {heads}) : NULL);
    ggml_prec_set_acc(node, GGML_PREC_F32);
    return node;
}

const struct parameter soft_max_parameters[] = {{"cells", "16 1 33 255 1025 4097"},
                                                {"tokens", "1 9"},
                                                {"heads", "1 3"},
                                                {"mask", "0 1"},
                                                {"sinks", "0 1"},
                                                {"max_bias", "0 8", DRAWN_SELDOM},
                                                {"factor", "1 100"},
                                                {0}};

struct ggml_tensor *build_soft_max(struct builder *builder) {
    const bool is_masked = given_integer(builder, "mask");
    if (!is_masked && given_choice(builder, "max_bias")) {
        return NULL;
    }
    const int64_t cells = given_integer(builder, "cells"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *scores = OPERAND(builder, {cells, tokens, given_integer(builder, "heads")});
    struct ggml_tensor *node =
        ggml_soft_max_ext(builder->context, scores, is_masked ? mask_of(builder, cells, tokens) : NULL,
                          given_number(builder, "factor"), given_number(builder, "max_bias"));
    ggml_soft_max_add_sinks(node, given_choice(builder, "sinks") ? OPERAND(builder, {scores->ne[2]}) : NULL);
    return node;
}

const struct parameter rope_parameters[] = {{"mode", "0 2 8 40"},
                                            {"head_size", "64 80 256"},
                                            {"rotated", "64 32"},
                                            {"heads", "1 3"},
                                            {"tokens", "1 9"},
                                            {"yarn", "0 1"},
                                            LAYOUTS,
                                            {0}};

struct ggml_tensor *build_rope(struct builder *builder) {
    const int mode = (int)given_integer(builder, "mode"), rotated = (int)given_integer(builder, "rotated");
    const int64_t tokens = given_integer(builder, "tokens");
    const bool has_sections = mode & GGML_ROPE_TYPE_MROPE;
    const float yarn = given_number(builder, "yarn"), squeeze = 1 / (1 + 3 * yarn);
    struct ggml_tensor *heads =
        OPERAND(builder, {given_integer(builder, "head_size"), given_integer(builder, "heads"), tokens},
                .spacing = given_spacing(builder));
    struct ggml_tensor *positions =
        OPERAND(builder, {has_sections ? 4 * tokens : tokens}, GGML_TYPE_I32, .most = 512);
    int sections[GGML_MROPE_SECTIONS] = {rotated / 4, rotated / 8, rotated / 8};
    return has_sections ? ggml_rope_multi(builder->context, heads, positions, NULL, rotated, sections, mode,
                                          512, 1e4F, squeeze, yarn, 1, 32, 1)
                        : ggml_rope_ext(builder->context, heads, positions, NULL, rotated, mode, 512, 1e4F,
                                        squeeze, yarn, 1, 32, 1);
}
