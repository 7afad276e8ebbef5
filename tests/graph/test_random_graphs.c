// Random graphs full of views, in-place ops and reused memory. Fusing, reordering and replaying them must
// give what the CPU gives node by node.
#include "support/compare.h"

#define COLUMNS 32
#define ROWS 4
#define STEPS 40
#define POOL 6
#define SEEDS 150
// Roundings add up along a chain of norms and products.
#define CHAIN_ROUNDING 1e-4

// Tensors of one shape. Each step replaces one, so some results have many readers and others none.
struct pool {
    struct scene *scene;
    struct ggml_tensor *tensors[POOL];
    struct ggml_tensor *gain, *matrix, *rows;
};

static struct ggml_tensor *pick(struct pool *pool) {
    return RANDOM_ITEM(&pool->scene->random, pool->tensors);
}

static struct ggml_tensor *half_of(struct pool *pool, struct ggml_tensor *tensor) {
    const size_t column = random_integer(&pool->scene->random, 0, COLUMNS / 2);
    return ggml_view_2d(pool->scene->context, tensor, COLUMNS / 2, ROWS, tensor->nb[1],
                        column * sizeof(float));
}

static bool share_bytes(const struct ggml_tensor *a, const struct ggml_tensor *b) {
    return (a->view_src ? a->view_src : a) == (b->view_src ? b->view_src : b);
}

// Changes part of `target` through a view. Later readers of `target` have no edge to this node: only the
// order of the graph tells that they come after it.
static void write_part(struct pool *pool, struct ggml_tensor *target, struct ggml_tensor *source) {
    struct ggml_context *context = pool->scene->context;
    struct ggml_tensor *part = half_of(pool, target), *write = NULL;
    if (share_bytes(target, source)) {
        write = HOST_SCALES_ROWS_WITH_GAPS ? ggml_scale_inplace(context, part, -0.75F)
                                           : ggml_neg_inplace(context, part);
    } else if (random_flag(&pool->scene->random)) {
        write = ggml_cpy(context, half_of(pool, source), part);
    } else {
        write = ggml_set_rows(context, part, half_of(pool, source), pool->rows);
    }
    ggml_build_forward_expand(pool->scene->graph, write);
}

static struct ggml_tensor *random_node(struct pool *pool) {
    struct ggml_context *context = pool->scene->context;
    struct ggml_tensor *a = pick(pool), *b = pick(pool);
    switch (random_integer(&pool->scene->random, 0, 14)) {
    case 0: return ggml_add(context, a, b);
    case 1: return ggml_mul(context, a, pool->gain);
    case 2: return ggml_mul(context, a, ggml_sigmoid(context, b));
    case 3: return ggml_rms_norm(context, a, 0.1F);
    case 4: return ggml_mul(context, ggml_rms_norm(context, a, 0.1F), pool->gain);
    case 5: return ggml_silu(context, a);
    case 6: return ggml_scale(context, a, 1.25F);
    case 7: return ggml_add_inplace(context, a, b);
    case 8: return ggml_rms_norm_inplace(context, a, 0.1F);
    case 9: return ggml_cont_2d(context, ggml_transpose(context, a), COLUMNS, ROWS);
    case 10: a = half_of(pool, a); return ggml_concat(context, a, half_of(pool, b), 0);
    case 11: return ggml_mul_mat(context, pool->matrix, a);
    case 12: return ggml_swiglu_split(context, ggml_rms_norm(context, a, 0.1F), b);
    default: write_part(pool, a, b); return a;
    }
}

static void build_random_graph(struct scene *scene) {
    struct pool pool = {.scene = scene, .gain = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS))};
    pool.matrix = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS, COLUMNS));
    scene_set_range(scene, -0.25F, 0.25F);
    pool.rows = scene_input(scene, GGML_TYPE_I32, SHAPE(ROWS));
    scene_set_distinct(scene, ROWS);
    for (int i = 0; i < POOL; i++) {
        pool.tensors[i] = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS, ROWS));
    }
    for (int step = 0; step < STEPS; step++) {
        struct ggml_tensor *node = random_node(&pool);
        ggml_build_forward_expand(scene->graph, node);
        pool.tensors[random_integer(&scene->random, 0, POOL - 1)] = node;
    }
    for (int i = 0; i < POOL; i++) {
        scene_output(scene, pool.tensors[i]);
    }
}

static void random_graphs_match_the_cpu(void **state) {
    (void)state;
    static const enum allocation allocations[] = {ALLOCATE_REUSING, ALLOCATE_SCHEDULED, ALLOCATE_APART};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        assert_matches_cpu(
            &(struct recipe){build_random_graph, NULL, seed, allocations[seed % COUNT_OF(allocations)]},
            CHAIN_ROUNDING);
    }
}

// The two graphs take turns, and their inputs, row indices included, are new each time.
static void a_replay_sees_new_contents(void **state) {
    (void)state;
    struct scene *scenes[2], *references[2];
    for (int i = 0; i < 2; i++) {
        const struct recipe recipe = {build_random_graph, NULL, SEEDS + i,
                                      i ? ALLOCATE_SCHEDULED : ALLOCATE_REUSING};
        scenes[i] = scene_create(&recipe, scoria_backend());
        references[i] = scene_create(&recipe, cpu_backend());
    }
    for (int round = 0; round < 6; round++) {
        struct scene *scene = scenes[round % 2], *reference = references[round % 2];
        scene_fill(scene, round);
        scene_fill(reference, round);
        assert_same_results(scene, reference, CHAIN_ROUNDING);
    }
    for (int i = 0; i < 2; i++) {
        scene_destroy(scenes[i]);
        scene_destroy(references[i]);
    }
}

static void build_scaled_sum(struct scene *scene) {
    struct ggml_tensor *a = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    struct ggml_tensor *b = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    // As outputs, the inputs outlive a run.
    scene_output(scene, a);
    scene_output(scene, b);
    scene_output(scene, ggml_add(scene->context, ggml_scale(scene->context, a, 2), b));
}

// Through the scheduler, the graph keeps its uid from one run to the next.
static void assert_edits_are_seen(enum allocation allocation) {
    const struct recipe recipe = {build_scaled_sum, .allocation = allocation};
    struct scene *scenes[] = {scene_create(&recipe, scoria_backend()), scene_create(&recipe, cpu_backend())};
    for (int edit = 0; edit < 5; edit++) {
        for (size_t i = 0; i < COUNT_OF(scenes); i++) {
            struct ggml_tensor *scale = ggml_graph_node(scenes[i]->graph, 0),
                               *sum = ggml_graph_node(scenes[i]->graph, 1);
            switch (edit) {
            case 1: scale->op_params[1] = scale->op_params[0]; break;
            case 2: sum->op = GGML_OP_MUL; break;
            case 3: scale->src[0] = sum->src[1]; break;
            case 4: sum->src[1]->data = scenes[i]->inputs[0].tensor->data; break;
            default: break;
            }
        }
        assert_same_results(scenes[0], scenes[1], F32_ROUNDING);
    }
    scene_destroy(scenes[0]);
    scene_destroy(scenes[1]);
}

static void an_edited_graph_is_planned_again(void **state) {
    (void)state;
    assert_edits_are_seen(ALLOCATE_APART);
    assert_edits_are_seen(ALLOCATE_SCHEDULED);
}

#define LONG_CHAIN 300

static void build_long_chain(struct scene *scene) {
    struct ggml_tensor *x = scene_input(scene, GGML_TYPE_F32, SHAPE(COLUMNS));
    scene_output(scene, x);
    for (int i = 0; i < LONG_CHAIN; i++) {
        x = ggml_scale(scene->context, x, -1);
    }
    scene_output(scene, x);
}

// Parameters may change at any run, and anything else at each run.
static void a_large_edited_graph_is_planned_again(void **state) {
    (void)state;
    const struct recipe recipe = {build_long_chain, .allocation = ALLOCATE_SCHEDULED};
    struct scene *scenes[] = {scene_create(&recipe, scoria_backend()), scene_create(&recipe, cpu_backend())};
    for (int run = 0; run < 10; run++) {
        for (size_t i = 0; i < COUNT_OF(scenes); i++) {
            struct ggml_tensor *scale = ggml_graph_node(scenes[i]->graph, LONG_CHAIN - run - 1);
            if (run < 3) {
                scale->op = GGML_OP_SQR;
                scale->op_params[0] = 0;
            } else if (run == 8) {
                scale->op_params[1] = scale->op_params[0];
            }
        }
        assert_same_results(scenes[0], scenes[1], F32_ROUNDING);
    }
    scene_destroy(scenes[0]);
    scene_destroy(scenes[1]);
}

static void build_two_scalings(struct scene *scene) {
    struct ggml_tensor *one = scene_input(scene, GGML_TYPE_F32, SHAPE(1));
    scene_set_range(scene, 1, 1);
    scene_output(scene, ggml_scale(scene->context, one, 2));
    scene_output(scene, ggml_scale(scene->context, one, 7));
}

// The scheduler gives the whole graph a uid too, and ggml_graph_clear leaves it.
static void a_rebuilt_graph_is_planned_again(void **state) {
    (void)state;
    struct scene *scene = scene_create(&(struct recipe){build_two_scalings}, scoria_backend());
    ggml_backend_t backends[] = {scoria_backend(), cpu_backend()};
    ggml_backend_sched_t scheduler =
        ggml_backend_sched_new(backends, NULL, COUNT_OF(backends), 1024, false, true);
    assert_true(ggml_backend_sched_alloc_graph(scheduler, scene->graph));
    for (int output = 0; output < 2; output++) {
        ggml_graph_clear(scene->graph);
        ggml_build_forward_expand(scene->graph, scene->outputs[output]);
        scene_compute(scene);
        float result = 0;
        ggml_backend_tensor_get(scene->outputs[output], &result, 0, sizeof result);
        assert_true(result == (output ? 7 : 2));
    }
    ggml_backend_sched_free(scheduler);
    scene_destroy(scene);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_match_the_cpu),
        cmocka_unit_test(a_replay_sees_new_contents),
        cmocka_unit_test(an_edited_graph_is_planned_again),
        cmocka_unit_test(a_large_edited_graph_is_planned_again),
        cmocka_unit_test(a_rebuilt_graph_is_planned_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
