// drivers-compile GPU [full], under on_gpu.sh: that GPU's real compiler takes Scoria's kernels. The counts of
// kernels are lower bounds, so that a variant cannot drop out of the test unnoticed.
#include <stdio.h>
#include <string.h>

#include "drivers/graphs.h"
#include "drivers/pipelines.h"
#include "kernel/formats/list.h"
#include "support/test.h"

#define PROMPT 512

// Tile shapes. Floats have no windowed ones.
enum { STAGED_SHAPES = 3, DIRECT_SHAPES = 7, WINDOWED_SHAPES = 2, PORTABLE_SHAPES = 3 };

#define FORMAT_TYPE(stem, type) GGML_TYPE_##type,
static const enum ggml_type all_formats[] = {FORMATS(FORMAT_TYPE)};
// Floats, aligned blocks with offsets, and unaligned blocks with a codebook.
static const enum ggml_type usual_formats[] = {GGML_TYPE_F16, GGML_TYPE_Q4_K, GGML_TYPE_IQ3_S};

static const struct known_gpu *gpu;
static const enum ggml_type *formats = usual_formats;
static size_t format_count = COUNT_OF(usual_formats);

#define COMPILE_VARIANTS(prefix, builder, ...)                             \
    do {                                                                   \
        struct ggml_context *context = pipelines_context();                \
        pipelines_compile(context, builder(context, __VA_ARGS__), prefix); \
    } while (0)
#define COMPILE(...) COMPILE_VARIANTS(NULL, __VA_ARGS__)

static void assert_kernels(const char *prefix, size_t least) {
    if (pipelines_count(prefix) < least) {
        fail_msg("%zu kernels of %s were compiled, not %zu", pipelines_count(prefix), prefix, least);
    }
}

static void the_device_is_the_named_gpu(void **state) {
    (void)state;
    pipelines_start(gpu);
}

// Every GPU here that has cooperative matrices has two sizes or more.
static void a_kernel_may_ask_for_any_subgroup_size(void **state) {
    (void)state;
    COMPILE(graph_delta_net, 64, false, 1);
    assert_true(pipelines_compile_at_each_subgroup_size() >= (gpu->has_matrices ? 2U : 1U));
    assert_int_equal(pipelines_report(), 0);
}

static void compile_gemm(enum ggml_type type, bool is_routed) {
    COMPILE_VARIANTS("gemm_portable", graph_matmul,
                     (struct matmul){type, PROMPT, is_routed, .is_exact = true});
    assert_kernels("gemm_portable", PORTABLE_SHAPES);
    if (gpu->has_matrices) {
        COMPILE_VARIANTS("gemm_coopmat", graph_matmul, (struct matmul){type, PROMPT, is_routed});
        assert_kernels("gemm_staged", STAGED_SHAPES);
    }
    if (gpu->layout.parts) {
        assert_kernels("gemm_direct", DIRECT_SHAPES + (ggml_blck_size(type) > 1 ? WINDOWED_SHAPES : 0));
    }
}

static void every_gemm_tile_shape_compiles(void **state) {
    (void)state;
    for (size_t i = 0; i < format_count; i++) {
        compile_gemm(formats[i], false);
        compile_gemm(formats[i], true);
    }
    assert_int_equal(pipelines_report(), 0);
}

static const char *tiled_attention(void) {
    return gpu->has_matrices ? "attention_matrix" : "attention_portable";
}

// A token in a short context and in a long one, and a prompt.
static void compile_attention(struct attention attention) {
    attention.tokens = 1;
    attention.cells = 256;
    COMPILE(graph_attention, attention);
    assert_kernels("attention_short", 1);
    attention.cells = 8192;
    COMPILE(graph_attention, attention);
    assert_kernels(tiled_attention(), 1);
    assert_kernels("attention_combine", 1);
    attention.tokens = PROMPT;
    COMPILE(graph_attention, attention);
    assert_kernels(tiled_attention(), 1);
}

static void every_attention_kernel_compiles(void **state) {
    (void)state;
    compile_attention((struct attention){GGML_TYPE_F16, 128, 128, 32, 8});
    compile_attention((struct attention){GGML_TYPE_Q8_0, 256, 256, 16, 2});
    COMPILE(graph_attention,
            (struct attention){GGML_TYPE_F16, 512, 512, 64, 1, 32, 8192, .sparse_cells = 640});
    assert_kernels("attention_sparse_indices", 1);
    assert_kernels(tiled_attention(), 1);
    COMPILE(graph_attention, (struct attention){GGML_TYPE_Q5_0, 128, 128, 32, 8, PROMPT, 8192});
    assert_kernels("attention_convert_cache", 1);
    COMPILE(graph_attention, (struct attention){GGML_TYPE_BF16, 128, 128, 32, 8, PROMPT, 8192});
    assert_kernels("attention_portable", 1);
    assert_int_equal(pipelines_report(), 0);
}

static void attention_compiles_for_other_heads_and_caches(void **state) {
    (void)state;
    const int64_t widths[][2] = {{64, 64}, {128, 128}, {192, 128}, {256, 256}, {512, 512}, {576, 512}};
    const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        for (size_t j = 0; j < COUNT_OF(types); j++) {
            compile_attention((struct attention){types[j], widths[i][0], widths[i][1], 16, 2});
        }
    }
    compile_attention((struct attention){GGML_TYPE_F16, 80, 80, 32, 32});
    assert_int_equal(pipelines_report(), 0);
}

static void gemv_compiles_with_its_fusions(void **state) {
    (void)state;
    for (size_t i = 0; i < format_count; i++) {
        COMPILE(graph_matmul, (struct matmul){formats[i], .tokens = 3});
        assert_kernels("gemv", 1);
        COMPILE(graph_feed_forward, formats[i], 1);
        assert_kernels("gemv", 2);
        COMPILE(graph_experts, formats[i], 1);
        assert_kernels("gemv", 2);
    }
    assert_int_equal(pipelines_report(), 0);
}

static void every_delta_net_variant_compiles(void **state) {
    (void)state;
    for (int64_t head_size = 64; head_size <= 128; head_size *= 2) {
        for (int per_channel = 0; per_channel <= 1; per_channel++) {
            COMPILE_VARIANTS("delta", graph_delta_net, head_size, per_channel, PROMPT);
            assert_kernels("delta_tokens", 2);
            assert_kernels("delta_scan", gpu->has_matrices ? 2 : 0);
        }
    }
    assert_int_equal(pipelines_report(), 0);
}

static void every_indexer_variant_compiles(void **state) {
    (void)state;
    const enum ggml_type types[] = {GGML_TYPE_F16, GGML_TYPE_Q8_0};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        for (int64_t tokens = 1; tokens <= PROMPT; tokens *= PROMPT) {
            COMPILE_VARIANTS("indexer_coopmat", graph_indexer, types[i], tokens);
            assert_kernels(gpu->has_matrices ? "indexer_matrix" : "indexer_portable",
                           gpu->has_matrices ? 5 : 1);
        }
    }
    assert_int_equal(pipelines_report(), 0);
}

static void the_other_ops_compile(void **state) {
    (void)state;
    for (size_t i = 0; i < other_graph_count; i++) {
        COMPILE(other_graphs[i], 1);
        COMPILE(other_graphs[i], 64);
    }
    assert_int_equal(pipelines_report(), 0);
}

int main(int argc, char **argv) {
    const bool full = argc == 3 && strcmp(argv[2], "full") == 0;
    gpu = argc == 2 || full ? known_gpu_named(argv[1]) : NULL;
    if (!gpu) {
        (void)fputs("usage: on_gpu.sh GPU drivers-compile GPU [full]\n", stderr);
        return EXIT_FAILURE;
    }
    if (full) {
        formats = all_formats;
        format_count = COUNT_OF(all_formats);
    }
    const struct CMUnitTest usual[] = {
        cmocka_unit_test(the_device_is_the_named_gpu),
        cmocka_unit_test(a_kernel_may_ask_for_any_subgroup_size),
        cmocka_unit_test(every_attention_kernel_compiles),
        cmocka_unit_test(every_gemm_tile_shape_compiles),
    };
    const struct CMUnitTest further[] = {
        cmocka_unit_test(attention_compiles_for_other_heads_and_caches),
        cmocka_unit_test(gemv_compiles_with_its_fusions),
        cmocka_unit_test(every_delta_net_variant_compiles),
        cmocka_unit_test(every_indexer_variant_compiles),
        cmocka_unit_test(the_other_ops_compile),
    };
    const int failed = cmocka_run_group_tests(usual, NULL, NULL);
    return failed + (full ? cmocka_run_group_tests(further, NULL, NULL) : 0);
}
