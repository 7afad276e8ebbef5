// A prompt's attention is timed once for every depth, and takes the fastest variant. Heads are narrow, so
// that lavapipe times them quickly.
#include "attention/reference.h"
#include "attention/sample.h"
#include "select/tuning_cache.h"
#include "support/test.h"
#include "support/variants.h"

#define KEY "attention:f16:value_type=1:key_width=8:value_width=8:group=16:tokens=32:sparse_cells="

// Returns the variant's name.
static const char *run(int tokens, int cells, int sparse_cells) {
    struct scene *scene = sample_create((struct sample){.key_width = 8,
                                                        .heads = 32,
                                                        .tokens = tokens,
                                                        .cells = cells,
                                                        .mask = sparse_cells ? MASK_SPARSE : MASK_HOLES,
                                                        .sparse_cells = sparse_cells});
    scene_compute(scene);
    assert_int_equal(assert_matches_reference(scene->outputs[0], THROUGH_F16), 0);
    const char *name = scene_variant_kernel(scene, "attention").variant;
    assert_non_null(name);
    scene_destroy(scene);
    return name;
}

static void assert_timed_once(const char *key, int sparse_cells) {
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    char names[TUNING_VALUE_BYTES];
    assert_false(tuning_cache_find(caps, key, names));
    const char *taken = run(20, 2048, sparse_cells);
    assert_true(tuning_cache_find(caps, key, names));
    print_message("%s\n", names);
    assert_true(is_word(taken, names, strcspn(names, ",")));
    assert_non_null(strstr(names, "attention_tiled"));
    assert_non_null(strstr(names, caps->tier == GPU_TIER_COOPMAT ? "attention_coopmat_staged_32,"
                                                                 : "attention_portable,"));
    assert_string_equal(run(9, 6000, sparse_cells), taken);
}

static void a_small_batch_is_never_timed(void **state) {
    (void)state;
    run(MAX_FIXED_TOKENS, 6000, 0);
    char names[TUNING_VALUE_BYTES];
    assert_false(tuning_cache_find(gpu_device_caps(scoria_gpu()), KEY "0", names));
}

static void kernels_with_and_without_matrices_race(void **state) {
    (void)state;
    assert_timed_once(KEY "0", 0);
}

static void sparse_attention_has_its_own_ranking(void **state) {
    (void)state;
    assert_timed_once(KEY "256", 200);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_small_batch_is_never_timed),
                                       cmocka_unit_test(kernels_with_and_without_matrices_race),
                                       cmocka_unit_test(sparse_attention_has_its_own_ranking)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
