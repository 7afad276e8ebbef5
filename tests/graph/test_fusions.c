// Each fusion where it must apply and where it must not. Either way the results are the CPU's.
#include <math.h>

#include "ggml-impl.h"
#include "kernel/node.h"
#include "plugin/import.h"
#include "support/compare.h"

#define COLUMNS 32
#define USED_EXPERTS 4

enum obstacle {
    NO_OBSTACLE,
    ANOTHER_READER, // of an intermediate result
    AN_OUTPUT,      // an intermediate result is one
    INPUT_CHANGES,  // after the first node has read it, and before the last one runs
};

struct pattern {
    const char *name;
    struct ggml_tensor *(*build)(struct scene *scene);
    size_t preparations; // dispatches that may come before the main one: a conversion, or the table of angles
};

struct variation {
    const struct pattern *pattern;
    int64_t tokens;
    enum obstacle obstacle;
    int place; // which intermediate result meets the obstacle
};

static int intermediates_built;

static struct shape token_shape(const struct scene *scene, int64_t per_token) {
    return SHAPE(COLUMNS, per_token, ((const struct variation *)scene->parameters)->tokens);
}

static struct ggml_tensor *floats(struct scene *scene, struct shape shape) {
    return scene_input(scene, GGML_TYPE_F32, shape);
}

// The input that only the pattern's first node reads. It is the first half of the scene's first input.
static struct ggml_tensor *first_input(struct scene *scene, struct shape shape) {
    shape.ne[3] = 2;
    struct ggml_tensor *whole = floats(scene, shape);
    return ggml_view_3d(scene->context, whole, whole->ne[0], whole->ne[1], whole->ne[2], whole->nb[1],
                        whole->nb[2], 0);
}

// Patterns pass every result that their fusion leaves unwritten through this.
static struct ggml_tensor *intermediate(struct scene *scene, struct ggml_tensor *tensor) {
    const struct variation *variation = scene->parameters;
    ggml_build_forward_expand(scene->graph, tensor);
    if (intermediates_built++ == variation->place) {
        switch (variation->obstacle) {
        case ANOTHER_READER: scene_output(scene, ggml_sqr(scene->context, tensor)); break;
        case AN_OUTPUT: scene_output(scene, tensor); break;
        case INPUT_CHANGES:
            scene_output(scene, ggml_sqr_inplace(scene->context, scene->inputs[0].tensor));
            break;
        case NO_OBSTACLE: break;
        }
    }
    return tensor;
}

static struct ggml_tensor *normed(struct scene *scene) {
    return intermediate(scene,
                        ggml_rms_norm(scene->context, first_input(scene, token_shape(scene, 3)), 1e-6F));
}

static struct ggml_tensor *norm_scale(struct scene *scene) {
    return ggml_scale(scene->context, normed(scene), 0.25F);
}

static struct ggml_tensor *norm_gain(struct scene *scene) {
    struct ggml_tensor *x = normed(scene);
    return ggml_mul(scene->context, x, floats(scene, SHAPE(COLUMNS)));
}

static struct ggml_tensor *norm_gain_add(struct scene *scene) {
    struct ggml_tensor *x = intermediate(scene, norm_gain(scene));
    return ggml_add(scene->context, scene_operand(scene, GGML_TYPE_F32, token_shape(scene, 3), LAYOUT_ANY),
                    x);
}

static struct ggml_tensor *norm_gain_gate(struct scene *scene) {
    struct ggml_tensor *x = intermediate(scene, norm_gain(scene));
    return ggml_mul(scene->context, x,
                    intermediate(scene, ggml_silu(scene->context, floats(scene, token_shape(scene, 3)))));
}

static struct ggml_tensor *gate(struct scene *scene) {
    struct ggml_tensor *opening =
        intermediate(scene, ggml_sigmoid(scene->context, first_input(scene, token_shape(scene, 3))));
    return ggml_mul(scene->context, floats(scene, token_shape(scene, 3)), opening);
}

static struct ggml_tensor *projected(struct scene *scene, struct ggml_tensor *x) {
    return ggml_mul_mat(scene->context, floats(scene, SHAPE(x->ne[0], COLUMNS)), x);
}

static struct ggml_tensor *with_residual(struct scene *scene, struct ggml_tensor *x) {
    x = intermediate(scene, x);
    return ggml_add(scene->context, x, floats(scene, token_shape(scene, 1)));
}

static struct ggml_tensor *matmul_add(struct scene *scene) {
    return with_residual(scene, projected(scene, first_input(scene, token_shape(scene, 1))));
}

static struct ggml_tensor *glu_matmul(struct scene *scene) {
    struct ggml_tensor *opening = first_input(scene, token_shape(scene, 1));
    struct ggml_tensor *up = floats(scene, token_shape(scene, 1));
    return projected(scene, intermediate(scene, ggml_swiglu_split(scene->context, opening, up)));
}

static struct ggml_tensor *glu_matmul_add(struct scene *scene) {
    return with_residual(scene, glu_matmul(scene));
}

static struct ggml_tensor *rotated(struct scene *scene, struct ggml_tensor *heads, int mode) {
    struct ggml_tensor *positions = scene_input(scene, GGML_TYPE_I32, SHAPE(heads->ne[2]));
    scene_set_range(scene, 0, 1000);
    return ggml_rope(scene->context, heads, positions, COLUMNS / 2, mode);
}

static struct ggml_tensor *norm_rope(struct scene *scene) {
    return rotated(scene, normed(scene), GGML_ROPE_TYPE_NORMAL);
}

// A head that several subgroups share, and that does not fill the last of them.
static struct ggml_tensor *norm_gain_rope(struct scene *scene) {
    const int64_t size = 200, tokens = token_shape(scene, 1).ne[2];
    struct ggml_tensor *x = ggml_rms_norm(scene->context, first_input(scene, SHAPE(size, 5 * tokens)), 1e-6F);
    x = intermediate(scene, x);
    x = intermediate(scene, ggml_mul(scene->context, x, floats(scene, SHAPE(size))));
    return rotated(scene, ggml_reshape_3d(scene->context, x, size, 5, tokens), GGML_ROPE_TYPE_NEOX);
}

static struct ggml_tensor *rotated_and_stored(struct scene *scene, struct ggml_tensor *keys) {
    const int64_t row = keys->ne[0] * keys->ne[1], tokens = keys->ne[2];
    keys = intermediate(scene, rotated(scene, keys, GGML_ROPE_TYPE_NORMAL));
    keys = intermediate(scene, ggml_view_2d(scene->context, keys, row, tokens, keys->nb[2], 0));
    struct ggml_tensor *cache = scene_view(scene, GGML_TYPE_F32, SHAPE(row, 9), LAYOUT_SPACED_ROWS);
    struct ggml_tensor *cells = scene_input(scene, GGML_TYPE_I64, SHAPE(tokens));
    scene_set_distinct(scene, 9);
    return ggml_set_rows(scene->context, cache, keys, cells);
}

static struct ggml_tensor *rope_store(struct scene *scene) {
    return rotated_and_stored(scene, first_input(scene, token_shape(scene, 5)));
}

static struct ggml_tensor *norm_rope_store(struct scene *scene) {
    return rotated_and_stored(scene, intermediate(scene, norm_gain(scene)));
}

static struct ggml_tensor *sum_of_slots(struct scene *scene, struct ggml_tensor *outputs) {
    struct ggml_tensor *weights = floats(scene, SHAPE(1, USED_EXPERTS, outputs->ne[2])), *sum = NULL;
    outputs = intermediate(scene, ggml_mul(scene->context, outputs, weights));
    for (int slot = 0; slot < USED_EXPERTS; slot++) {
        struct ggml_tensor *term = ggml_view_2d(scene->context, outputs, COLUMNS, outputs->ne[2],
                                                outputs->nb[2], slot * outputs->nb[1]);
        sum = sum ? ggml_add(scene->context, intermediate(scene, sum), term) : term;
    }
    return sum;
}

static struct ggml_tensor *token_rows(struct scene *scene) {
    return floats(scene, SHAPE(COLUMNS, token_shape(scene, 1).ne[2]));
}

static struct ggml_tensor *moe_combine(struct scene *scene) {
    return sum_of_slots(scene, first_input(scene, token_shape(scene, USED_EXPERTS)));
}

static struct ggml_tensor *experts_combine(struct scene *scene) {
    const struct shape shape = token_shape(scene, USED_EXPERTS);
    struct ggml_tensor *x = first_input(scene, shape);
    x = intermediate(scene, ggml_swiglu_split(scene->context, x, floats(scene, shape)));
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(USED_EXPERTS, shape.ne[2]));
    scene_set_distinct(scene, 6);
    x = ggml_mul_mat_id(scene->context, floats(scene, SHAPE(COLUMNS, COLUMNS, 6)), x, ids);
    return sum_of_slots(scene, intermediate(scene, x));
}

static struct ggml_tensor *with_addends(struct scene *scene, struct ggml_tensor *sum, int count, bool gated) {
    sum = intermediate(scene, sum);
    struct ggml_tensor *addend = token_rows(scene);
    if (gated) {
        struct ggml_tensor *opening = ggml_sigmoid(scene->context, floats(scene, SHAPE(1, addend->ne[1])));
        addend = intermediate(scene, ggml_mul(scene->context, addend, intermediate(scene, opening)));
    }
    sum = ggml_add(scene->context, sum, addend);
    return count == 1 ? sum : ggml_add(scene->context, token_rows(scene), intermediate(scene, sum));
}

#define DEFINE_WITH_ADDENDS(sum)                                          \
    static struct ggml_tensor *sum##_add(struct scene *scene) {           \
        return with_addends(scene, sum(scene), 1, false);                 \
    }                                                                     \
    static struct ggml_tensor *sum##_add_add(struct scene *scene) {       \
        return with_addends(scene, sum(scene), 2, false);                 \
    }                                                                     \
    static struct ggml_tensor *sum##_gated_add_add(struct scene *scene) { \
        return with_addends(scene, sum(scene), 2, true);                  \
    }

DEFINE_WITH_ADDENDS(moe_combine)
DEFINE_WITH_ADDENDS(experts_combine)

static struct ggml_tensor *router_logits(struct scene *scene) {
    return first_input(scene, SHAPE(COLUMNS + 5, token_shape(scene, 1).ne[2]));
}

// Returns the weights. The ids are an output too.
static struct ggml_tensor *choose_experts(struct scene *scene, struct ggml_tensor *scores,
                                          struct ggml_tensor *ranked) {
    struct ggml_tensor *ids = ggml_argsort_top_k(scene->context, ranked, USED_EXPERTS);
    scene_output(scene, ids);
    return ggml_get_rows(scene->context,
                         ggml_reshape_3d(scene->context, scores, 1, scores->ne[0], scores->ne[1]), ids);
}

static struct ggml_tensor *soft_max_router(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores = intermediate(scene, ggml_soft_max(context, router_logits(scene)));
    struct ggml_tensor *weights =
        ggml_reshape_2d(context, choose_experts(scene, scores, scores), USED_EXPERTS, scores->ne[1]);
    struct ggml_tensor *total = intermediate(scene, ggml_sum_rows(context, weights));
    weights = ggml_div(context, weights, intermediate(scene, ggml_clamp(context, total, 0.22F, INFINITY)));
    return ggml_scale(context, ggml_reshape_3d(context, weights, 1, USED_EXPERTS, scores->ne[1]), 2.5F);
}

static struct ggml_tensor *biased_router(struct scene *scene) {
    struct ggml_tensor *scores = intermediate(scene, ggml_sigmoid(scene->context, router_logits(scene)));
    struct ggml_tensor *biased = ggml_add(scene->context, scores, floats(scene, SHAPE(scores->ne[0])));
    return choose_experts(scene, scores, intermediate(scene, biased));
}

static struct ggml_tensor *rooted_scores(struct scene *scene) {
    struct ggml_tensor *scores = intermediate(scene, ggml_softplus(scene->context, router_logits(scene)));
    return intermediate(scene, ggml_sqrt(scene->context, scores));
}

static struct ggml_tensor *rooted_router(struct scene *scene) {
    struct ggml_tensor *scores = rooted_scores(scene);
    return choose_experts(scene, scores, scores);
}

static struct ggml_tensor *router_with_ids(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *scores = rooted_scores(scene);
    struct ggml_tensor *ids = scene_input(scene, GGML_TYPE_I32, SHAPE(USED_EXPERTS, scores->ne[1]));
    scene_set_distinct(scene, scores->ne[0]);
    struct ggml_tensor *weights =
        ggml_get_rows(context, ggml_reshape_3d(context, scores, 1, scores->ne[0], ids->ne[1]), ids);
    weights = ggml_reshape_2d(context, weights, USED_EXPERTS, ids->ne[1]);
    return ggml_div(context, weights, intermediate(scene, ggml_sum_rows(context, weights)));
}

static struct ggml_tensor *turned(struct scene *scene, struct ggml_tensor *x) {
    return ggml_cont(scene->context, ggml_permute(scene->context, x, 1, 0, 2, 3));
}

static struct ggml_tensor *pooled(struct scene *scene, struct ggml_tensor *values,
                                  struct ggml_tensor *scores) {
    values = intermediate(scene, turned(scene, values));
    scores = intermediate(scene, ggml_soft_max(scene->context, intermediate(scene, turned(scene, scores))));
    values = intermediate(scene, ggml_mul(scene->context, values, scores));
    return turned(scene, intermediate(scene, ggml_sum_rows(scene->context, values)));
}

// The first steps of each block are masked.
static struct ggml_tensor *pool(struct scene *scene) {
    enum { ENTRIES = 12, MOST_BLOCKS = 7 };
    static float masked[COLUMNS * ENTRIES * MOST_BLOCKS];
    for (size_t i = 0; i < COUNT_OF(masked); i++) {
        masked[i] = i / COLUMNS % ENTRIES < 5 ? -INFINITY : (float)(i * 37 % 101) / 25;
    }
    struct ggml_tensor *values = first_input(scene, token_shape(scene, ENTRIES));
    struct ggml_tensor *scores = floats(scene, token_shape(scene, ENTRIES));
    scene_set_values(scene, masked);
    return pooled(scene, values, scores);
}

// The left of the first half of the rows, joined to the right of the second.
static struct ggml_tensor *joined_halves(struct scene *scene, struct ggml_tensor *rows) {
    struct ggml_tensor *halves[2];
    const int64_t count = rows->ne[1] / 2;
    for (size_t i = 0; i < 2; i++) {
        struct ggml_tensor *half = ggml_view_2d(scene->context, rows, COLUMNS, count, rows->nb[1],
                                                i * (count * rows->nb[1] + COLUMNS * sizeof(float)));
        halves[i] = ggml_reshape_3d(scene->context, intermediate(scene, ggml_cont(scene->context, half)),
                                    COLUMNS, 4, count / 4);
    }
    return intermediate(scene, ggml_concat(scene->context, halves[0], halves[1], 1));
}

static struct ggml_tensor *pool_of_halves(struct scene *scene) {
    const struct shape shape = SHAPE(2LL * COLUMNS, 8 * token_shape(scene, 1).ne[2]);
    struct ggml_tensor *values = joined_halves(scene, first_input(scene, shape));
    return pooled(scene, values, joined_halves(scene, floats(scene, shape)));
}

static struct ggml_tensor *joined_rows(struct scene *scene) {
    struct ggml_tensor *kept = first_input(scene, SHAPE(COLUMNS, 4));
    return intermediate(scene, ggml_concat(scene->context, kept, token_rows(scene), 1));
}

static struct ggml_tensor *every_row(struct scene *scene, struct ggml_tensor *table) {
    struct ggml_tensor *indices = scene_input(scene, GGML_TYPE_I32, SHAPE(table->ne[1]));
    scene_set_distinct(scene, table->ne[1]);
    return ggml_get_rows(scene->context, table, indices);
}

static struct ggml_tensor *gather(struct scene *scene) {
    return every_row(scene, joined_rows(scene));
}

static struct ggml_tensor *gather_with_scaled_row(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *table = joined_rows(scene);
    struct ggml_tensor *row =
        intermediate(scene, ggml_scale_bias(context, ggml_view_1d(context, table, COLUMNS, 0), 0.5F, 3));
    return every_row(scene, intermediate(scene, ggml_concat(context, table, row, 1)));
}

static struct ggml_tensor *matmul_in_order(struct scene *scene) {
    struct ggml_tensor *x = intermediate(scene, projected(scene, first_input(scene, token_shape(scene, 1))));
    return ggml_cont(scene->context, ggml_permute(scene->context, x, 0, 2, 1, 3));
}

static struct ggml_tensor *convolution_bias_relu(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *image = first_input(scene, token_shape(scene, 3));
    struct ggml_tensor *kernel = floats(scene, SHAPE(3, 2, image->ne[2], 5));
    struct ggml_tensor *sums =
        intermediate(scene, ggml_conv_2d_direct(context, kernel, image, 1, 1, 1, 0, 1, 1));
    return ggml_relu(context, intermediate(scene, ggml_add(context, sums, floats(scene, SHAPE(1, 1, 5)))));
}

static struct ggml_tensor *im2col_matmul(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *lines = first_input(scene, token_shape(scene, 4)),
                       *kernel = floats(scene, SHAPE(3, 4, 5));
    struct ggml_tensor *patches =
        intermediate(scene, ggml_im2col(context, kernel, lines, 2, 0, 1, 0, 1, 0, false, GGML_TYPE_F32));
    return ggml_mul_mat(context, ggml_reshape_2d(context, patches, 12, ggml_nrows(patches)),
                        ggml_reshape_2d(context, kernel, 12, 5));
}

static struct ggml_tensor *im2col_matmul_bias(struct scene *scene) {
    struct ggml_tensor *sums = intermediate(scene, im2col_matmul(scene));
    return ggml_add(scene->context, sums, floats(scene, SHAPE(1, 5)));
}

#define PATTERN(build, ...) {#build, build, __VA_ARGS__}
static const struct pattern patterns[] = {
    PATTERN(norm_scale, 0),
    PATTERN(norm_gain, 0),
    PATTERN(norm_gain_add, 0),
    PATTERN(norm_gain_gate, 0),
    PATTERN(gate, 0),
    PATTERN(rope_store, 1),
    PATTERN(norm_rope, 1),
    PATTERN(norm_gain_rope, 1),
    PATTERN(norm_rope_store, 1),
    PATTERN(moe_combine, 0),
    PATTERN(moe_combine_add, 0),
    PATTERN(moe_combine_add_add, 0),
    PATTERN(moe_combine_gated_add_add, 0),
    PATTERN(experts_combine, 0),
    PATTERN(experts_combine_add, 0),
    PATTERN(experts_combine_add_add, 0),
    PATTERN(experts_combine_gated_add_add, 0),
    PATTERN(soft_max_router, 0),
    PATTERN(biased_router, 0),
    PATTERN(rooted_router, 0),
    PATTERN(router_with_ids, 0),
    PATTERN(pool, 0),
    PATTERN(pool_of_halves, 0),
    PATTERN(gather, 0),
    PATTERN(gather_with_scaled_row, 0),
    PATTERN(matmul_in_order, 1),
    PATTERN(matmul_add, 1),
    PATTERN(glu_matmul, 1),
    PATTERN(glu_matmul_add, 1),
    PATTERN(convolution_bias_relu, 0),
    PATTERN(im2col_matmul, 0),
    PATTERN(im2col_matmul_bias, 0),
};

static void build_variation(struct scene *scene) {
    intermediates_built = 0;
    scene_output(scene, ((const struct variation *)scene->parameters)->pattern->build(scene));
}

// Whether all that runs is one group, apart from the obstacle's own SQR.
static bool is_one_group(const struct scene *scene) {
    struct scene_plan compiled;
    scene_plan_init(&compiled, scene);
    const struct group *first = NULL;
    bool is_one = true;
    for (size_t i = 0; i < compiled.plan.step_count; i++) {
        const struct group *group = compiled.plan.steps[i].group;
        if (group->root->op != OP_SQR) {
            first = first ? first : group;
            is_one &= group == first;
        }
    }
    scene_plan_finish(&compiled);
    return is_one;
}

// Computes and destroys the scene.
static void judge(struct scene *scene, const struct recipe *recipe, bool fused) {
    const struct variation *variation = recipe->parameters;
    if (is_one_group(scene) != fused) {
        fail_msg("%s is %s with obstacle %d at place %d", variation->pattern->name,
                 fused ? "not fused" : "fused", variation->obstacle, variation->place);
    }
    assert_true(!fused || scene_dispatch_count(scene) <= 1 + variation->pattern->preparations);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, recipe, F32_ROUNDING);
    scene_destroy(scene);
}

static void run_variation(struct variation variation, enum allocation allocation, bool fused) {
    const struct recipe recipe = {build_variation, &variation, .seed = variation.tokens, allocation};
    judge(scene_create(&recipe, scoria_backend()), &recipe, fused);
}

static void each_pattern_becomes_one_dispatch(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        run_variation((struct variation){pattern, .tokens = 1}, ALLOCATE_APART, true);
        run_variation((struct variation){pattern, .tokens = 1}, ALLOCATE_SCHEDULED, true);
        run_variation((struct variation){pattern, .tokens = 7}, ALLOCATE_SCHEDULED, true);
    }
}

static void an_intermediate_that_is_needed_is_written(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        int place = 0;
        do {
            run_variation((struct variation){pattern, 3, ANOTHER_READER, place}, ALLOCATE_REUSING, false);
            run_variation((struct variation){pattern, 3, AN_OUTPUT, place}, ALLOCATE_REUSING, false);
        } while (++place < intermediates_built);
    }
}

static void a_read_is_not_moved_past_a_write(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        const bool moves_no_read = pattern->build == matmul_in_order; // only its copy is elided
        run_variation((struct variation){pattern, 3, INPUT_CHANGES}, ALLOCATE_APART, moves_no_read);
    }
}

// An allocator may do this, since unfused nodes have finished with the input by then.
static void a_result_is_not_fused_over_its_input(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        const struct recipe recipe = {build_variation, &(struct variation){pattern, .tokens = 3}};
        struct scene *scene = scene_create(&recipe, scoria_backend());
        struct ggml_tensor *result = ggml_graph_node(scene->graph, -2);
        if (result->view_src) {
            scene_destroy(scene); // a cache never moves
            continue;
        }
        result->data = (char *)scene->inputs[0].tensor->data + 16;
        // A dispatch of its own has applied the GLU before the matmul writes.
        judge(scene, &recipe, pattern->build == glu_matmul || pattern->build == glu_matmul_add);
    }
}

// The node is then left to its own lowering, which declines it.
static void no_rule_takes_a_node_with_a_word_that_it_does_not_read(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        struct scene *scene = scene_create(&(struct recipe){build_variation, &(struct variation){pattern, 3}},
                                           scoria_backend());
        struct scene_plan compiled;
        scene_plan_init(&compiled, scene);
        const struct target target = device_dry_target(scoria_gpu());
        for (struct node *node = compiled.graph.nodes;
             node < compiled.graph.nodes + compiled.graph.node_count; node++) {
            int32_t *unused_word = &node->words[node->op == OP_ROPE ? 0 : NODE_WORDS - 1];
            struct error error = {0};
            *unused_word = 1;
            plan_finish(&compiled.plan);
            assert_false(compile(&compiled.plan, &compiled.graph, &target,
                                 (struct compile_options){.fuses = true}, &error));
            assert_non_null(strstr(error.text, "selects a mode that is not implemented"));
            *unused_word = 0;
        }
        scene_plan_finish(&compiled);
        scene_destroy(scene);
    }
}

// Ends the graph after this many nodes that run, and returns the last. NULL if there are fewer.
static const struct ggml_tensor *cut_after(struct scene *scene, int count) {
    for (int node = 0; node < scene->graph->n_nodes; node++) {
        if (tensor_runs(scene->graph->nodes[node]) && --count == 0) {
            scene->graph->n_nodes = node + 1;
            return scene->graph->nodes[node];
        }
    }
    return NULL;
}

// The CPU backend fuses too, but not when it has one node at a time.
static void compute_node_by_node(const struct scene *scene) {
    for (int node = 0; node < scene->graph->n_nodes; node++) {
        struct ggml_cgraph one = *scene->graph;
        one.nodes += node;
        one.n_nodes = 1;
        assert_int_equal(ggml_backend_graph_compute(scene->backend, &one), GGML_STATUS_SUCCESS);
    }
}

// An RPC server and a meta backend pass on the nodes up to one that an evaluation callback wants, in a graph
// that looks like any other. Returns false if the pattern has fewer nodes.
static bool observe_after(const struct pattern *pattern, int count) {
    const struct recipe recipe = {build_variation, &(struct variation){pattern, 3}, .seed = 3};
    struct scene *scene = scene_create(&recipe, scoria_backend()),
                 *reference = scene_create(&recipe, cpu_backend());
    const struct ggml_tensor *last = cut_after(scene, count), *expected = cut_after(reference, count);
    if (last) {
        scene_compute(scene);
        compute_node_by_node(reference);
    }
    for (int slot = 0; last && slot < GGML_MAX_SRC; slot++) {
        struct error difference = {0};
        if (last->src[slot] &&
            !tensors_agree(last->src[slot], expected->src[slot], F32_ROUNDING, &difference)) {
            fail_msg("%s, cut after %d nodes: %s", pattern->name, count, difference.text);
        }
    }
    scene_destroy(scene);
    scene_destroy(reference);
    return last != NULL;
}

static void the_last_nodes_sources_are_written(void **state) {
    (void)state;
    for (const struct pattern *pattern = patterns; pattern < patterns + COUNT_OF(patterns); pattern++) {
        int count = 1;
        while (observe_after(pattern, count)) {
            count++;
        }
        assert_true(count > 2);
    }
}

// In each of these, a node that a fusion would leave unwritten is also an operand that it would load.
static void build_repeated_operands(struct scene *scene) {
    struct ggml_context *context = scene->context;
    struct ggml_tensor *x = floats(scene, SHAPE(COLUMNS)), *gain = floats(scene, SHAPE(COLUMNS));
    struct ggml_tensor *y = ggml_rms_norm(context, x, 1e-6F);
    scene_output(scene, ggml_mul(context, y, y));
    y = ggml_mul(context, ggml_rms_norm(context, x, 1e-6F), gain);
    scene_output(scene, ggml_add(context, y, y));
    y = ggml_rms_norm(context, x, 1e-6F);
    scene_output(scene, ggml_add(context, ggml_mul(context, y, gain), y));
    y = ggml_swiglu_split(context, x, gain);
    scene_output(scene,
                 ggml_add(context, ggml_mul_mat(context, floats(scene, SHAPE(COLUMNS, COLUMNS)), y), y));
    y = ggml_sigmoid(context, x);
    scene_output(scene, choose_experts(scene, y, ggml_add(context, y, y)));
}

static void an_operand_that_is_used_twice_is_written(void **state) {
    (void)state;
    assert_seeds_match_cpu(build_repeated_operands, NULL, 1, F32_ROUNDING);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_pattern_becomes_one_dispatch),
        cmocka_unit_test(an_intermediate_that_is_needed_is_written),
        cmocka_unit_test(the_last_nodes_sources_are_written),
        cmocka_unit_test(an_operand_that_is_used_twice_is_written),
        cmocka_unit_test(a_read_is_not_moved_past_a_write),
        cmocka_unit_test(a_result_is_not_fused_over_its_input),
        cmocka_unit_test(no_rule_takes_a_node_with_a_word_that_it_does_not_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
