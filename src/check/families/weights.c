// The ops that read weights.
#include "check/families/list.h"
#include "kernel/formats/list.h"

// Each name has a space before it, and the list starts after the first.
#define SPACED_NAME(name, ...) " " #name
#define WEIGHT_TYPES {"type", &(FORMATS(SPACED_NAME))[1]}
// A depth is rounded up to whole blocks.
#define DEPTHS "256 3 33 96 257 1025"
// With fewer results, one that happens to cancel would decide the error.
#define ROWS "16 17 33 63 65 129"
#define TOKENS "1 2 3 8 9 17 33 65 129"

static struct ggml_tensor *weights_of(struct graph_builder *builder, int64_t matrices) {
    const enum ggml_type type = given_type(builder, "type");
    const int64_t depth = (int64_t)round_up(given_integer(builder, "depth"), ggml_blck_size(type));
    return INPUT(builder, {depth, given_integer(builder, "rows"), matrices}, type,
                 given_choice(builder, "weight_gaps") ? LAYOUT_SPACED_PLANES : LAYOUT_CONTIGUOUS);
}

static struct ggml_tensor *activations_of(struct graph_builder *builder, int64_t depth, int64_t ne1,
                                          int64_t ne2, int64_t ne3) {
    const float scale = given_number(builder, "scale");
    return INPUT(builder, {depth, ne1, ne2, ne3}, GGML_TYPE_F32, given_layout(builder), -scale, scale);
}

const struct parameter matmul_parameters[] = {WEIGHT_TYPES,
                                              {"tokens", TOKENS},
                                              {"rows", ROWS},
                                              {"depth", DEPTHS},
                                              {"matrices", "1 3", DRAWN_SELDOM},
                                              {"repeat", "1 2", DRAWN_SELDOM},
                                              {"batches", "1 2", DRAWN_SELDOM},
                                              LAYOUTS,
                                              {"weight_gaps", "0 1", DRAWN_SELDOM},
                                              SCALES,
                                              {0}};

struct ggml_tensor *build_matmul(struct graph_builder *builder) {
    struct ggml_tensor *weights = weights_of(builder, given_integer(builder, "matrices"));
    return ggml_mul_mat(builder->context, weights,
                        activations_of(builder, weights->ne[0], given_integer(builder, "tokens"),
                                       weights->ne[2] * given_integer(builder, "repeat"),
                                       given_integer(builder, "batches")));
}

const struct parameter experts_parameters[] = {WEIGHT_TYPES,
                                               {"tokens", TOKENS " 16 200", .undrawn = 2},
                                               {"rows", ROWS " 50 64", .undrawn = 2},
                                               {"depth", DEPTHS " 64 192 384 768", .undrawn = 4},
                                               {"experts", "4 7 33 16", .undrawn = 1},
                                               {"used", "1 2 4 16", .undrawn = 1},
                                               {"own_inputs", "0 1"},
                                               LAYOUTS,
                                               {"weight_gaps", "0 1", DRAWN_SELDOM},
                                               SCALES,
                                               {0}};

struct ggml_tensor *build_experts(struct graph_builder *builder) {
    const int64_t experts = given_integer(builder, "experts"), used = given_integer(builder, "used");
    const int64_t tokens = given_integer(builder, "tokens");
    if (used > experts) {
        return NULL;
    }
    struct ggml_tensor *weights = weights_of(builder, experts);
    struct ggml_tensor *input =
        activations_of(builder, weights->ne[0], given_choice(builder, "own_inputs") ? used : 1, tokens, 1);
    return ggml_mul_mat_id(builder->context, weights, input, given_expert_ids(builder));
}

const struct parameter get_rows_parameters[] = {WEIGHT_TYPES,
                                                {"picks", "1 2 15"},
                                                {"rows", ROWS},
                                                {"depth", DEPTHS},
                                                {"matrices", "1 3"},
                                                {"weight_gaps", "0 1"},
                                                {0}};

struct ggml_tensor *build_get_rows(struct graph_builder *builder) {
    struct ggml_tensor *weights = weights_of(builder, given_integer(builder, "matrices"));
    return ggml_get_rows(builder->context, weights,
                         INPUT(builder, {given_integer(builder, "picks"), weights->ne[2]}, GGML_TYPE_I32,
                               .most = (float)weights->ne[1] - 1, .fill = FILL_DISTINCT));
}
