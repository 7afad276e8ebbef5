// The GLU before a product and the ADD after it: fused where that is safe, and right either way.
#include <string.h>

#include "matmul/product.h"

#define DEPTH 64
#define ROWS 20
#define PLANES 2

enum gate {
    GATE_NONE,
    GATE_SPLIT,
    GATE_HALVES,
    GATE_SWAPPED_HALVES,
    GATE_WITH_LIMIT,
    GATE_KEPT,       // an output too
    GATE_READ_TWICE, // by another product
    GATE_IN_F16,
};

enum sum {
    SUM_NONE,
    SUM_RESIDUAL,
    SUM_RESIDUAL_FIRST,
    SUM_BIAS,
    SUM_OF_KEPT,      // the product is an output too
    SUM_WITH_ITSELF,  // of the product
    SUM_WITH_PLANE,   // an addend that is neither one column nor all
    SUM_WITH_SCALARS, // one for each column
    SUM_WITH_STRIDED,
};

struct block {
    enum gate gate;
    enum sum sum;
    const char *fusion; // the one that must apply; NULL for none
    bool routed;
    int64_t tokens;
};

static struct ggml_tensor *floats(struct scene *scene, struct shape shape) {
    return scene_input(scene, GGML_TYPE_F32, shape);
}

static struct ggml_tensor *build_gate(struct scene *scene, enum gate gate, int64_t tokens) {
    struct ggml_context *context = scene->context;
    const enum ggml_type type = gate == GATE_IN_F16 ? GGML_TYPE_F16 : GGML_TYPE_F32;
    const bool halves = gate == GATE_HALVES || gate == GATE_SWAPPED_HALVES;
    struct ggml_tensor *first = scene_input(scene, type, SHAPE(halves ? 2 * DEPTH : DEPTH, tokens, PLANES));
    if (gate == GATE_NONE) {
        return first;
    }
    if (halves) {
        return gate == GATE_HALVES ? ggml_swiglu(context, first) : ggml_swiglu_swapped(context, first);
    }
    struct ggml_tensor *up = scene_input(scene, type, SHAPE(DEPTH, tokens, PLANES));
    return gate == GATE_WITH_LIMIT ? ggml_swiglu_oai(context, first, up, 1.7F, 0.5F)
                                   : ggml_swiglu_split(context, first, up);
}

static struct ggml_tensor *build_product(struct scene *scene, struct ggml_tensor *input, bool routed) {
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F16, SHAPE(DEPTH, ROWS, routed ? 12 : 1));
    if (!routed) {
        return ggml_mul_mat(scene->context, weights, input);
    }
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(input->ne[1], input->ne[2]));
    scene_set_distinct(scene, weights->ne[2]);
    return ggml_mul_mat_id(scene->context, weights, input, ids);
}

static struct ggml_tensor *build_addend(struct scene *scene, enum sum sum, struct ggml_tensor *product) {
    const struct shape whole = SHAPE(ROWS, product->ne[1], PLANES);
    switch (sum) {
    case SUM_BIAS: return floats(scene, SHAPE(ROWS));
    case SUM_WITH_ITSELF: return product;
    case SUM_WITH_PLANE: return floats(scene, SHAPE(ROWS, product->ne[1]));
    case SUM_WITH_SCALARS: return floats(scene, SHAPE(1, product->ne[1], PLANES));
    case SUM_WITH_STRIDED:
        return ggml_transpose(scene->context, floats(scene, SHAPE(product->ne[1], ROWS, PLANES)));
    default: return floats(scene, whole);
    }
}

static void build_block(struct scene *scene) {
    const struct block *block = scene->parameters;
    struct ggml_tensor *input = build_gate(scene, block->gate, block->tokens);
    struct ggml_tensor *result = build_product(scene, input, block->routed);
    if (block->gate == GATE_KEPT || block->gate == GATE_READ_TWICE) {
        scene_output(scene, block->gate == GATE_KEPT ? input : build_product(scene, input, block->routed));
    }
    if (block->sum == SUM_OF_KEPT) {
        scene_output(scene, result);
    }
    if (block->sum != SUM_NONE) {
        struct ggml_tensor *addend = build_addend(scene, block->sum, result);
        result = block->sum == SUM_RESIDUAL_FIRST ? ggml_add(scene->context, addend, result)
                                                  : ggml_add(scene->context, result, addend);
    }
    scene_output(scene, result);
}

static void assert_fusion(const struct scene *scene, const struct block *block) {
    static const char *const names[] = {"fuse_glu_product", "fuse_product_add", "fuse_glu_product_add"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const bool wanted = block->fusion && strcmp(block->fusion, names[i]) == 0;
        if (scene_uses_fusion(scene, names[i]) != wanted) {
            fail_msg("gate %d and sum %d %s %s", block->gate, block->sum, wanted ? "miss" : "take", names[i]);
        }
    }
}

// The CPU narrows the input to f16 for these weights. Reused memory may rule a fusion out, but never spoil
// it.
static void assert_block(struct block block) {
    for (block.tokens = 2; block.tokens < 12; block.tokens += 9) {
        for (enum allocation allocation = ALLOCATE_APART; allocation <= ALLOCATE_SCHEDULED; allocation++) {
            const struct recipe recipe = {build_block, &block, .allocation = allocation};
            struct scene *scene = scene_create(&recipe, scoria_backend());
            if (allocation == ALLOCATE_APART) {
                assert_fusion(scene, &block);
            }
            scene_compute(scene);
            assert_scene_matches_cpu(scene, &recipe, HALF_ERROR);
            scene_destroy(scene);
        }
    }
}

static void a_glu_is_fused(void **state) {
    (void)state;
    for (enum gate gate = GATE_SPLIT; gate <= GATE_WITH_LIMIT; gate++) {
        assert_block((struct block){gate, SUM_NONE, "fuse_glu_product"});
        assert_block((struct block){gate, SUM_NONE, "fuse_glu_product", .routed = true});
    }
}

static void a_residual_or_bias_is_fused(void **state) {
    (void)state;
    for (enum sum sum = SUM_RESIDUAL; sum <= SUM_BIAS; sum++) {
        assert_block((struct block){GATE_NONE, sum, "fuse_product_add"});
        assert_block((struct block){GATE_SPLIT, sum, "fuse_glu_product_add"});
    }
}

static void other_glus_are_not_fused(void **state) {
    (void)state;
    for (enum gate gate = GATE_KEPT; gate <= GATE_IN_F16; gate++) {
        assert_block((struct block){gate, SUM_NONE, NULL});
        assert_block((struct block){gate, SUM_RESIDUAL, "fuse_product_add"});
    }
}

static void other_sums_are_not_fused(void **state) {
    (void)state;
    for (enum sum sum = SUM_OF_KEPT; sum <= SUM_WITH_STRIDED; sum++) {
        assert_block((struct block){GATE_NONE, sum, NULL});
        assert_block((struct block){GATE_SPLIT, sum, "fuse_glu_product"});
    }
    assert_block((struct block){GATE_NONE, SUM_RESIDUAL, NULL, .routed = true});
}

// x += W x, x += W glu(x, up), or a residual of its own in place.
static void build_sum_in_place(struct scene *scene) {
    const struct block *block = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, SHAPE(DEPTH, 2));
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F16, SHAPE(DEPTH, DEPTH));
    struct ggml_tensor *input =
        block->gate == GATE_NONE ? x : ggml_swiglu_split(context, x, floats(scene, SHAPE(DEPTH, 2)));
    struct ggml_tensor *addend = block->sum == SUM_RESIDUAL ? floats(scene, SHAPE(DEPTH, 2)) : x;
    scene_output(scene, ggml_add_inplace(context, addend, ggml_mul_mat(context, weights, input)));
}

static void a_sum_is_not_fused_over_the_input_of_its_product(void **state) {
    (void)state;
    static const struct block blocks[] = {{GATE_NONE, SUM_WITH_ITSELF, NULL},
                                          {GATE_SPLIT, SUM_WITH_ITSELF, "fuse_product_add"},
                                          {GATE_NONE, SUM_RESIDUAL, "fuse_product_add"},
                                          {GATE_SPLIT, SUM_RESIDUAL, "fuse_glu_product_add"}};
    for (const struct block *block = blocks; block < blocks + COUNT_OF(blocks); block++) {
        const struct recipe recipe = {build_sum_in_place, block};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        assert_fusion(scene, block);
        scene_compute(scene);
        assert_scene_matches_cpu(scene, &recipe, HALF_ERROR);
        scene_destroy(scene);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_glu_is_fused), cmocka_unit_test(a_residual_or_bias_is_fused),
        cmocka_unit_test(a_sum_is_not_fused_over_the_input_of_its_product),
        cmocka_unit_test(other_glus_are_not_fused), cmocka_unit_test(other_sums_are_not_fused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
