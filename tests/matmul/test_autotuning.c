// A prompt's matmul is timed with every plausible variant, and takes the fastest.
#include "matmul/spec.h"
#include "select/tuning_cache.h"
#include "support/variants.h"

// The batch is rounded up to 48 tokens.
#define KEY "matmul:q4_0:k=2048:m=256:matrices=1:tokens=48:used=0:input=2"

// Returns the variant's name.
static const char *run_on_a_new_backend(int64_t tokens) {
    const struct matmul_spec spec = {GGML_TYPE_Q4_0, 2048, 256, tokens};
    ggml_backend_t backend = backend_forcing("");
    struct scene *scene = matmul_scene(&spec, backend);
    assert_scene_matmul(scene);
    const char *name = scene_variant_kernel(scene, "gem").variant;
    assert_non_null(name);
    scene_destroy(scene);
    ggml_backend_free(backend);
    return name;
}

static void the_fastest_variant_is_ranked_first_and_taken(void **state) {
    (void)state;
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    char names[TUNING_VALUE_BYTES], again[TUNING_VALUE_BYTES];
    assert_false(tuning_cache_find(caps, KEY, names));
    const char *taken = run_on_a_new_backend(40);
    assert_true(tuning_cache_find(caps, KEY, names));
    print_message("%s\n", names);
    assert_true(is_word(taken, names, strcspn(names, ",")));
    int count = 0;
    for (const char *comma = strchr(names, ','); comma; comma = strchr(comma + 1, ',')) {
        count++;
    }
    assert_true(count >= 8);

    assert_string_equal(run_on_a_new_backend(47), taken);
    assert_true(tuning_cache_find(caps, KEY, again));
    assert_string_equal(again, names);
}

static void a_small_batch_is_never_timed(void **state) {
    (void)state;
    assert_string_equal(run_on_a_new_backend(MAX_FIXED_TOKENS), "gemv");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_fastest_variant_is_ranked_first_and_taken),
                                       cmocka_unit_test(a_small_batch_is_never_timed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
