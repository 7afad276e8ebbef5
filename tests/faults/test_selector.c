// The selector's rankings, on a family that is made up for them, and what it keeps of a passing failure.
#include <stdio.h>

#include "cases/variant_case.h"
#include "faults/bad_driver.h"
#include "ops/table.h"
#include "select/selector.h"
#include "select/tile_layout.h"
#include "select/tuning_cache.h"
#include "shaders.h"
#include "support/compare.h"
#include "support/rig.h"
#include "support/variants.h"

#define MAX_VARIANTS 100
#define SLOW 3 // dispatches, which all take the same time on this driver

// A variant runs one op some number of times, and with none it does not apply.
struct work {
    enum op op;
    int repeats;
    double head_start;
};

struct problem {
    const struct value *source, *result;
};

struct config {
    struct gpu_kernel kernel;
    struct work work;
};

static struct rig rig;
static struct selector *selector;
// What is learnt lasts as long as the process, so each test has a driver of its own.
static uint32_t test_number;

static const char *configure(const struct builder *builder, const void *problem, const void *parameters,
                             void *config) {
    const struct problem *operands = problem;
    const struct work *work = parameters;
    struct kernel_set kernels = {0};
    assert_true(!work->repeats ||
                table_find_op(work->op)(&(struct builder){builder->target, .kernels = &kernels},
                                        &(struct node){work->op, operands->result, {operands->source}}));
    *(struct config *)config = (struct config){kernels.kernels[0], *work};
    return work->repeats ? NULL : "it has no work";
}

static void emit(struct builder *builder, const void *described, const void *config) {
    const struct problem *problem = described;
    const struct work work = ((const struct config *)config)->work;
    for (int i = 0; i < work.repeats; i++) {
        assert_true(
            table_find_op(work.op)(builder, &(struct node){work.op, problem->result, {problem->source}}));
    }
}

static void build_case(struct variant_case *c, enum op op, void *problem) {
    struct ggml_tensor *source = CASE_INPUT(&c->seeded, {64});
    struct ggml_tensor *result = (op == OP_SQR ? ggml_sqr : ggml_cont)(c->seeded.context, source);
    case_output(&c->seeded, result);
    *(struct problem *)problem = (struct problem){case_value(c, source), case_value(c, result)};
}

static void self_test_case(struct variant_case *c, const void *problem, void *config, void *small_problem) {
    (void)problem;
    build_case(c, ((const struct config *)config)->work.op, small_problem);
}

static void tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    (void)key;
    build_case(c, OP_CONT, problem);
}

static bool rank(const struct work *works, size_t count, struct ranking *ranking, struct error *error) {
    static struct variant variants[MAX_VARIANTS];
    static char names[MAX_VARIANTS][16];
    for (size_t i = 0; i < count; i++) {
        (void)snprintf(names[i], sizeof names[i], "made_up_%d", (int)i);
        variants[i] =
            (struct variant){names[i], configure, emit, &works[i], .head_start = works[i].head_start};
    }
    const struct family family = {"made_up",
                                  variants,
                                  count,
                                  sizeof(struct problem),
                                  sizeof(struct config),
                                  .self_test_case = self_test_case,
                                  .size_names = {"test"},
                                  .tuning_case = tuning_case};
    return selector_rank(selector, &family, &(struct tuning_key){.sizes = {test_number}}, ranking, error);
}

static const struct work fast_square_slow_copy[] = {{OP_CONT, SLOW}, {OP_SQR, 1}};

// The square is first wherever it is ranked.
static void assert_ranking_of_two(bool has_square) {
    struct ranking ranking;
    assert_true(rank(fast_square_slow_copy, 2, &ranking, &(struct error){0}));
    assert_int_equal(ranking.count, has_square ? 2 : 1);
    assert_int_equal(ranking.variants[0], has_square ? 1 : 0);
}

static void assert_no_ranking(const char *cause) {
    struct error error = {0};
    assert_false(rank(fast_square_slow_copy, 2, &(struct ranking){0}, &error));
    if (!strstr(error.text, cause)) {
        fail_msg("the cause is '%s', not '%s'", error.text, cause);
    }
}

static int open_rig(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){0};
    rig_open_as(&rig, ++test_number);
    selector = backend_executor(rig.backend)->target.selector;
    log_start();
    return 0;
}

static int close_rig(void **state) {
    (void)state;
    rig_close(&rig);
    return 0;
}

static void require_matrices(void) {
    if (gpu_device_caps(rig.device.gpu)->tier != GPU_TIER_COOPMAT) {
        skip();
    }
}

static void any_number_of_variants_are_ranked_by_time(void **state) {
    (void)state;
    const struct work works[MAX_VARIANTS] = {[70] = {OP_CONT, SLOW}, [99] = {OP_CONT, 1}};
    struct ranking ranking;
    assert_true(rank(works, MAX_VARIANTS, &ranking, &(struct error){0}));
    assert_int_equal(ranking.count, 2);
    assert_int_equal(ranking.variants[0], 99);
    assert_int_equal(ranking.variants[1], 70);
}

static void a_head_start_wins_only_a_near_tie(void **state) {
    (void)state;
    const struct work works[] = {{OP_CONT, 12}, {OP_CONT, 10}, {OP_CONT, 13, 0.1}};
    struct ranking ranking;
    assert_true(rank(works, COUNT_OF(works), &ranking, &(struct error){0}));
    assert_memory_equal(ranking.variants, ((uint16_t[]){1, 2, 0}), 3 * sizeof(uint16_t));
}

static void a_ranking_is_measured_once(void **state) {
    (void)state;
    assert_ranking_of_two(true);
    bad_driver.dispatches = 0;
    assert_ranking_of_two(true);
    assert_int_equal(bad_driver.dispatches, 0);
}

static void a_variant_that_does_not_compile_is_left_out(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){COMPILER_REFUSES, {&shader_unary}};
    assert_ranking_of_two(false);
    assert_logged("kernel unary");
    assert_logged("compiling failed");
}

static void a_miscompiled_variant_is_not_timed(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){COMPILER_LIES, {&shader_unary}};
    assert_ranking_of_two(false);
    assert_logged("its result is wrong");
}

static void a_failed_measurement_is_not_a_result(void **state) {
    (void)state;
    bad_driver.doomed_submission = 1;
    assert_no_ranking("never ran to its end");
    assert_null(strstr(logged(), "failed its self-test"));
}

static void a_compiler_without_memory_is_asked_again(void **state) {
    (void)state;
    bad_driver = (struct bad_driver){COMPILER_HAS_NO_MEMORY, {&shader_unary}};
    assert_no_ranking("out of host memory");
    bad_driver = (struct bad_driver){0};
    assert_ranking_of_two(true);
    assert_string_equal(logged(), "");
}

static void a_probe_without_memory_is_run_again(void **state) {
    (void)state;
    require_matrices();
    struct gpu_tile_layout layout;
    bad_driver = (struct bad_driver){COMPILER_HAS_NO_MEMORY, {&shader_probe_layout}};
    assert_false(tile_layout_find(rig.device.gpu, &layout, &(struct error){0}));
    bad_driver = (struct bad_driver){0};
    assert_true(tile_layout_find(rig.device.gpu, &layout, &(struct error){0}));
    assert_int_equal(bad_driver.dispatches, 1);
}

static void build_indexer(struct scene *scene) {
    const int64_t cells = *(const int64_t *)scene->parameters;
    struct ggml_tensor *queries = scene_input(scene, GGML_TYPE_F32, SHAPE(32, 5, 17));
    struct ggml_tensor *keys = scene_input(scene, GGML_TYPE_F16, SHAPE(32, 1, cells));
    struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F32, SHAPE(5, 17));
    struct ggml_tensor *mask = scene_input(scene, GGML_TYPE_F16, SHAPE(cells, 17));
    scene_output(scene, ggml_lightning_indexer(scene->context, queries, keys, weights, mask));
}

static bool is_ranked_after_a_graph(ggml_backend_t backend, int64_t cells) {
    const struct recipe recipe = {build_indexer, &cells};
    struct scene *scene = scene_create(&recipe, backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, 0.05);
    scene_destroy(scene);
    return tuning_cache_find(gpu_device_caps(rig.device.gpu),
                             "indexer:f16:head_size=32:heads=5:cells=1024:tokens=32",
                             (char[TUNING_VALUE_BYTES]){0});
}

static void a_graph_that_cannot_be_timed_takes_the_default_and_the_next_is_timed(void **state) {
    (void)state;
    require_matrices();
    ((struct settings *)gpu_device_settings(rig.device.gpu))->tuning_off = false;
    ggml_backend_t backend = backend_create(&rig.device.ggml, NULL);
    assert_non_null(backend);
    bad_driver.has_no_timers = true;
    assert_false(is_ranked_after_a_graph(backend, 50));
    assert_logged("could not be timed");
    bad_driver.has_no_timers = false;
    assert_true(is_ranked_after_a_graph(backend, 51));
    ggml_backend_free(backend);
}

static void an_unknown_name_is_an_error(void **state) {
    (void)state;
    struct error error = {0};
    assert_true(selector_check_settings(&(struct settings){.variants = "gemv,attention_portable"}, &error));
    assert_false(selector_check_settings(&(struct settings){.variants = "gemv,attention"}, &error));
    assert_non_null(strstr(error.text, "'attention', which names no variant"));
}

#define ON_A_RIG(test) cmocka_unit_test_setup_teardown(test, open_rig, close_rig)

int main(void) {
    cpu_backend();
    setenv("SCORIA_TUNING", "off", 1); // so that no backend probes the device before its test
    const struct CMUnitTest tests[] = {
        ON_A_RIG(any_number_of_variants_are_ranked_by_time),
        ON_A_RIG(a_head_start_wins_only_a_near_tie),
        ON_A_RIG(a_ranking_is_measured_once),
        ON_A_RIG(a_variant_that_does_not_compile_is_left_out),
        ON_A_RIG(a_miscompiled_variant_is_not_timed),
        ON_A_RIG(a_failed_measurement_is_not_a_result),
        ON_A_RIG(a_compiler_without_memory_is_asked_again),
        ON_A_RIG(a_probe_without_memory_is_run_again),
        ON_A_RIG(a_graph_that_cannot_be_timed_takes_the_default_and_the_next_is_timed),
        cmocka_unit_test(an_unknown_name_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
