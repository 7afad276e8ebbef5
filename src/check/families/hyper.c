// DeepSeek-V4's hyper-connections.
#include "cases/hyper.h"
#include "abi/release.h"
#include "check/families/list.h"

#define TOKENS {"tokens", "1 2 9 33 257"}
#define WIDTHS {"width", "64 3 257"}
#define STREAMS {"streams", "4 1 5"}

const struct parameter hc_comb_parameters[] = {
    TOKENS, {"rounds", "1 20"}, {"logits", "1 30"}, UNPERMUTED_LAYOUTS, {0}};

struct ggml_tensor *build_hc_comb(struct graph_builder *builder) {
    const float most = given_number(builder, "logits");
    struct ggml_tensor *mixes = INPUT(builder, {HYPER_REFERENCE_MIXES, given_integer(builder, "tokens")},
                                      GGML_TYPE_F32, given_layout(builder), -most, most);
    struct ggml_tensor *scales = INPUT(builder, {3});
    return ggml_dsv4_hc_comb(builder->context, mixes, scales, INPUT(builder, {HYPER_REFERENCE_MIXES}), 1e-6F,
                             (int32_t)given_integer(builder, "rounds"));
}

typedef struct ggml_tensor *gated_function(struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *,
                                           float);

// NULL in llama.cpp v0.4.0, whose HC_POST also needs its matrix.
static gated_function *find_gated_pre(void) {
    return (gated_function *)release_function("ggml_dsv4_hc_pre_gated");
}

static struct ggml_tensor *streams_of(struct graph_builder *builder) {
    const float scale = given_number(builder, "scale");
    return INPUT(builder,
                 {given_integer(builder, "width"), given_integer(builder, "streams"),
                  given_integer(builder, "tokens")},
                 GGML_TYPE_F32, given_layout(builder), -scale, scale);
}

const struct parameter hc_pre_parameters[] = {TOKENS,  WIDTHS, STREAMS, {"gated", "0 1"},
                                              LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_hc_pre(struct graph_builder *builder) {
    struct ggml_tensor *streams = streams_of(builder);
    const int64_t *ne = streams->ne;
    const enum case_layout layout = given_layout(builder);
    if (given_choice(builder, "gated") && !find_gated_pre()) {
        return NULL;
    }
    return given_choice(builder, "gated")
               ? find_gated_pre()(builder->context, streams,
                                  INPUT(builder, {ne[0], ne[1], ne[2]}, .layout = layout), 0.25F)
               : ggml_dsv4_hc_pre(builder->context, streams,
                                  INPUT(builder, {ne[1], ne[2]}, .layout = layout));
}

const struct parameter hc_post_parameters[] = {TOKENS,  WIDTHS, STREAMS, {"comb", "0 1"},
                                               LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_hc_post(struct graph_builder *builder) {
    struct ggml_tensor *streams = streams_of(builder);
    const int64_t *ne = streams->ne;
    const enum case_layout layout = given_layout(builder);
    struct ggml_tensor *update = INPUT(builder, {ne[0], ne[2]}, .layout = layout);
    struct ggml_tensor *gates = INPUT(builder, {ne[1], ne[2]}, .layout = layout);
    if (!find_gated_pre() && !given_choice(builder, "comb")) {
        return NULL;
    }
    return ggml_dsv4_hc_post(
        builder->context, update, streams, gates,
        given_choice(builder, "comb") ? INPUT(builder, {ne[1], ne[1], ne[2]}, .layout = layout) : NULL);
}
