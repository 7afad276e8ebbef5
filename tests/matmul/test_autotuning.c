// A matmul is timed with every plausible variant, and takes the fastest.
#include "matmul/force.h"
#include "ops/matmul/arguments.h"
#include "plugin/plugin.h"
#include "runtime/executor.h"
#include "select/case_run.h"
#include "select/selector.h"
#include "select/tuning_cache.h"
#include "support/compare.h"
#include "support/variants.h"

// A batch of 40 is rounded up to 64 tokens, or by an exhaustive search to 48.
#define KEY "matmul:q4_0:k=2048:m=256:matrices=1:tokens=64:used=0:input=2:gemv=0"
#define TUNED_KEY "tuned-matmul:q4_0:k=2048:m=256:matrices=1:tokens=48:used=0:input=2:gemv=0"

// Returns the variant's name.
static const char *run_searching(const struct matmul_spec *spec, bool is_exhaustive) {
    ggml_backend_t backend = backend_forcing("");
    if (is_exhaustive) {
        selector_search_exhaustively(backend_executor(backend)->target.selector);
    }
    struct scene *scene = matmul_scene(spec, backend);
    assert_scene_matmul(scene);
    const char *name = scene_variant_kernel(scene, "gem").variant;
    assert_non_null(name);
    scene_destroy(scene);
    ggml_backend_free(backend);
    return name;
}

static const char *run_on_a_new_backend(const struct matmul_spec *spec) {
    return run_searching(spec, false);
}

static void the_fastest_variant_is_ranked_first_and_taken(void **state) {
    (void)state;
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    char names[TUNING_VALUE_BYTES], again[TUNING_VALUE_BYTES];
    assert_false(tuning_cache_find(caps, KEY, names));
    const char *taken = run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q4_0, 2048, 256, 40});
    assert_true(tuning_cache_find(caps, KEY, names));
    print_message("%s\n", names);
    assert_true(is_word(taken, names, strcspn(names, ",")));
    int count = 0;
    for (const char *comma = strchr(names, ','); comma; comma = strchr(comma + 1, ',')) {
        count++;
    }
    assert_true(count >= 8);

    assert_string_equal(run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q4_0, 2048, 256, 47}), taken);
    assert_true(tuning_cache_find(caps, KEY, again));
    assert_string_equal(again, names);
}

static void an_exhaustive_ranking_goes_before_a_coarse_one(void **state) {
    (void)state;
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    tuning_cache_store(caps, KEY, "gemm_portable_128x16,");
    tuning_cache_store(caps, TUNED_KEY, "gemm_portable_64x32,");
    assert_string_equal(run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q4_0, 2048, 256, 40}),
                        "gemm_portable_64x32");
    assert_string_equal(run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q4_0, 2048, 256, 50}),
                        "gemm_portable_128x16");
}

// The weights are floats, so the CPU does not round the input.
static void build_siblings(struct scene *scene) {
    struct ggml_tensor *input = scene_input(scene, GGML_TYPE_F32, SHAPE(2048, 40));
    for (int64_t rows = 256; rows <= 384; rows += 128) {
        struct ggml_tensor *weights = scene_input(scene, GGML_TYPE_F32, SHAPE(2048, rows));
        scene_output(scene, ggml_mul_mat(scene->context, weights, input));
    }
}

static void matmuls_of_one_input_share_the_ranking_of_all_their_rows(void **state) {
    (void)state;
    tuning_cache_store(gpu_device_caps(scoria_gpu()),
                       "matmul:f32:k=2048:m=640:matrices=1:tokens=64:used=0:input=2:gemv=0",
                       "gemm_portable_128x64_splitk3,");
    const struct recipe recipe = {build_siblings};
    ggml_backend_t backend = backend_forcing("");
    struct scene *scene = scene_create(&recipe, backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, 5e-4);
    assert_string_equal(scene_variant_kernel(scene, "gem").variant, "gemm_portable_128x64_splitk3");
    scene_destroy(scene);
    ggml_backend_free(backend);
}

// The names in its ranking, which all have to be the GEMV kernel's.
static int count_gemv_candidates(const struct matmul_spec *spec, const char *key) {
    const char *taken = run_searching(spec, is_word("tuned", key, strcspn(key, "-")));
    char names[TUNING_VALUE_BYTES];
    assert_true(tuning_cache_find(gpu_device_caps(scoria_gpu()), key, names));
    print_message("%s\n", names);
    assert_true(is_word(taken, names, strcspn(names, ",")));
    int count = 0;
    for (const char *name = names; *name; name = strchr(name, ',') + 1, count++) {
        assert_memory_equal(name, "gemv", 4);
    }
    return count;
}

// The default, two other counts of rows, smaller workgroups and, if it is fused, the prologue apart.
static void a_small_batch_is_timed_among_the_gemv_variants(void **state) {
    (void)state;
    assert_int_equal(
        count_gemv_candidates(&(struct matmul_spec){GGML_TYPE_Q8_0, 2048, 1024, 1},
                              "matmul:q8_0:k=2048:m=1024:matrices=1:tokens=1:used=0:input=2:gemv=1"),
        5);
    assert_int_equal(
        count_gemv_candidates(&(struct matmul_spec){GGML_TYPE_Q8_0, 1024, 256, 3, .matrices = 9, .used = 2,
                                                    .shares_input = true},
                              "tuned-matmul:q8_0:k=1024:m=256:matrices=9:tokens=4:used=2:input=2:gemv=9"),
        4);
}

// Two tokens with two experts each read 2 MiB.
static void a_timed_gemv_reads_no_weights_twice(void **state) {
    (void)state;
    const struct tuning_key key = {GGML_TYPE_F16,
                                   {[KEY_K] = 1024,
                                    [KEY_M] = 256,
                                    [KEY_MATRICES] = 100,
                                    [KEY_TOKENS] = 2,
                                    [KEY_USED] = 2,
                                    [KEY_GEMV] = 1}};
    const struct target target = device_dry_target(scoria_gpu());
    const struct variant *gemv = &matmul_family.variants[matmul_family.variant_count - 1];
    struct case_run *run = case_run_create(&target, &matmul_family, &(struct error){0});
    assert_non_null(run);
    matmul_family.tuning_case(&run->tensors, &key, run->problem);
    struct matmul_config config;
    assert_null(variant_configure(&run->tensors.builder, gemv, run->problem, &config));
    assert_true(case_run_add(run, gemv, &config, &(struct error){0}));
    const size_t copies = run->code.dispatch_count;
    assert_true(copies >= 4);
    for (size_t i = 0; i < copies; i++) {
        matmul_arguments arguments;
        memcpy(&arguments, run->code.dispatches[i].launch.arguments, sizeof arguments);
        assert_int_equal(arguments.weights, run->tensors.memory.address + i * 2 * MIB);
    }
    assert_int_equal(ggml_nbytes(run->tensors.seeded.inputs[0].tensor), copies * 2 * MIB);
    case_run_destroy(run);
}

static void only_an_exhaustive_search_times_the_gemv_of_several_tokens(void **state) {
    (void)state;
    assert_string_equal(run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q8_0, 2048, 1024, 2}), "gemv");
    assert_false(tuning_cache_find(gpu_device_caps(scoria_gpu()),
                                   "matmul:q8_0:k=2048:m=1024:matrices=1:tokens=2:used=0:input=2:gemv=1",
                                   (char[TUNING_VALUE_BYTES]){0}));
}

static void a_small_matrix_is_never_timed_for_a_small_batch(void **state) {
    (void)state;
    assert_string_equal(
        run_on_a_new_backend(&(struct matmul_spec){GGML_TYPE_Q4_0, 2048, 256, MAX_FIXED_TOKENS}), "gemv");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fastest_variant_is_ranked_first_and_taken),
        cmocka_unit_test(a_small_batch_is_timed_among_the_gemv_variants),
        cmocka_unit_test(an_exhaustive_ranking_goes_before_a_coarse_one),
        cmocka_unit_test(matmuls_of_one_input_share_the_ranking_of_all_their_rows),
        cmocka_unit_test(only_an_exhaustive_search_times_the_gemv_of_several_tokens),
        cmocka_unit_test(a_timed_gemv_reads_no_weights_twice),
        cmocka_unit_test(a_small_matrix_is_never_timed_for_a_small_batch)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
