// The GLU before a matmul and the ADD after it: fused where that is safe, and right either way.
#include "matmul/spec.h"

#define K 64
#define M 20
#define PLANES 2

enum gate {
    GATE_NONE,
    GATE_SPLIT,
    GATE_HALVES,
    GATE_SWAPPED_HALVES,
    GATE_WITH_LIMIT,
    GATE_KEPT,       // an output too
    GATE_READ_TWICE, // by another matmul
    GATE_IN_F16,
};

enum sum {
    SUM_NONE,
    SUM_RESIDUAL,
    SUM_RESIDUAL_FIRST,
    SUM_BIAS,
    SUM_WITH_SCALARS, // one for each column
    SUM_OF_KEPT,      // the matmul is an output too
    SUM_WITH_ITSELF,  // of the matmul
    SUM_WITH_PLANE,   // an addend that is neither one column nor all
    SUM_WITH_STRIDED,
};

enum part { ALONE = 0, WITH_GLU = 1, WITH_ADD = 2 };

struct block {
    enum gate gate;
    enum sum sum;
    unsigned fused; // the parts that must join the matmul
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
    struct ggml_tensor *first = scene_input(scene, type, SHAPE(halves ? 2 * K : K, tokens, PLANES));
    if (gate == GATE_NONE) {
        return first;
    }
    if (halves) {
        return gate == GATE_HALVES ? ggml_swiglu(context, first) : ggml_swiglu_swapped(context, first);
    }
    struct ggml_tensor *up = scene_input(scene, type, SHAPE(K, tokens, PLANES));
    return gate == GATE_WITH_LIMIT ? ggml_swiglu_oai(context, first, up, 1.7F, 0.5F)
                                   : ggml_swiglu_split(context, first, up);
}

static struct ggml_tensor *build_matmul(struct scene *scene, struct ggml_tensor *input, bool routed) {
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F16, SHAPE(K, M, routed ? 12 : 1));
    if (!routed) {
        return ggml_mul_mat(scene->context, weights, input);
    }
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(input->ne[1], input->ne[2]));
    scene_set_distinct(scene, weights->ne[2]);
    return ggml_mul_mat_id(scene->context, weights, input, ids);
}

static struct ggml_tensor *build_addend(struct scene *scene, enum sum sum, struct ggml_tensor *matmul) {
    const struct shape whole = SHAPE(M, matmul->ne[1], PLANES);
    switch (sum) {
    case SUM_BIAS: return floats(scene, SHAPE(M));
    case SUM_WITH_ITSELF: return matmul;
    case SUM_WITH_PLANE: return floats(scene, SHAPE(M, matmul->ne[1]));
    case SUM_WITH_SCALARS: return floats(scene, SHAPE(1, matmul->ne[1], PLANES));
    case SUM_WITH_STRIDED:
        return ggml_transpose(scene->context, floats(scene, SHAPE(matmul->ne[1], M, PLANES)));
    default: return floats(scene, whole);
    }
}

static void build_block(struct scene *scene) {
    const struct block *block = scene->parameters;
    struct ggml_tensor *input = build_gate(scene, block->gate, block->tokens);
    struct ggml_tensor *result = build_matmul(scene, input, block->routed);
    if (block->gate == GATE_KEPT || block->gate == GATE_READ_TWICE) {
        scene_output(scene, block->gate == GATE_KEPT ? input : build_matmul(scene, input, block->routed));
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
    const size_t wanted = block->fused == ALONE ? 0 : block->fused == (WITH_GLU | WITH_ADD) ? 3 : 2;
    const size_t nodes = scene_fused_nodes(scene, "fuse_matmul");
    if (nodes != wanted) {
        fail_msg("gate %d and sum %d fuse %zu nodes, not %zu", block->gate, block->sum, nodes, wanted);
    }
}

// The CPU converts the input to f16 for these weights. Reused memory may rule a fusion out, but never spoil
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
        assert_block((struct block){gate, SUM_NONE, WITH_GLU});
        assert_block((struct block){gate, SUM_NONE, WITH_GLU, .routed = true});
    }
}

static void a_residual_or_bias_is_fused(void **state) {
    (void)state;
    for (enum sum sum = SUM_RESIDUAL; sum <= SUM_WITH_SCALARS; sum++) {
        assert_block((struct block){GATE_NONE, sum, WITH_ADD});
        assert_block((struct block){GATE_SPLIT, sum, WITH_GLU | WITH_ADD});
    }
    assert_block((struct block){GATE_NONE, SUM_RESIDUAL, WITH_ADD, .routed = true});
}

static void other_glus_are_not_fused(void **state) {
    (void)state;
    for (enum gate gate = GATE_KEPT; gate <= GATE_IN_F16; gate++) {
        assert_block((struct block){gate, SUM_NONE, ALONE});
        assert_block((struct block){gate, SUM_RESIDUAL, WITH_ADD});
    }
}

static void other_sums_are_not_fused(void **state) {
    (void)state;
    for (enum sum sum = SUM_OF_KEPT; sum <= SUM_WITH_STRIDED; sum++) {
        assert_block((struct block){GATE_NONE, sum, ALONE});
        assert_block((struct block){GATE_SPLIT, sum, WITH_GLU});
    }
}

// x += W x, x += W glu(x, up), or a residual of its own in place.
static void build_sum_in_place(struct scene *scene) {
    const struct block *block = scene->parameters;
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, SHAPE(K, 2));
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F16, SHAPE(K, K));
    struct ggml_tensor *input =
        block->gate == GATE_NONE ? x : ggml_swiglu_split(context, x, floats(scene, SHAPE(K, 2)));
    struct ggml_tensor *addend = block->sum == SUM_RESIDUAL ? floats(scene, SHAPE(K, 2)) : x;
    scene_output(scene, ggml_add_inplace(context, addend, ggml_mul_mat(context, weights, input)));
}

static void a_sum_is_not_fused_over_the_input_of_its_matmul(void **state) {
    (void)state;
    static const struct block blocks[] = {{GATE_NONE, SUM_WITH_ITSELF, ALONE},
                                          {GATE_SPLIT, SUM_WITH_ITSELF, WITH_ADD},
                                          {GATE_NONE, SUM_RESIDUAL, WITH_ADD},
                                          {GATE_SPLIT, SUM_RESIDUAL, WITH_GLU | WITH_ADD}};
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
        cmocka_unit_test(a_sum_is_not_fused_over_the_input_of_its_matmul),
        cmocka_unit_test(other_glus_are_not_fused), cmocka_unit_test(other_sums_are_not_fused)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
