// DeepSeek-V4's hyper-connections.
#include "cases/hyper.h"
#include "check/families/list.h"

#define TOKENS {"tokens", "1 2 9 33 257"}
#define WIDTHS {"width", "64 3 257"}
#define STREAMS {"streams", "4 1 5"}

const struct parameter hc_comb_parameters[] = {
    TOKENS, {"rounds", "1 20"}, {"logits", "1 30"}, UNPERMUTED_LAYOUTS, {0}};

struct ggml_tensor *build_hc_comb(struct builder *builder) {
    const float most = given_number(builder, "logits");
    struct ggml_tensor *mixes = OPERAND(builder, {HYPER_REFERENCE_MIXES, given_integer(builder, "tokens")},
                                        GGML_TYPE_F32, given_spacing(builder), -most, most);
    struct ggml_tensor *scales = OPERAND(builder, {3});
    return ggml_dsv4_hc_comb(builder->context, mixes, scales, OPERAND(builder, {HYPER_REFERENCE_MIXES}),
                             1e-6F, (int32_t)given_integer(builder, "rounds"));
}

static struct ggml_tensor *streams_of(struct builder *builder) {
    const float scale = given_number(builder, "scale");
    return OPERAND(builder,
                   {given_integer(builder, "width"), given_integer(builder, "streams"),
                    given_integer(builder, "tokens")},
                   GGML_TYPE_F32, given_spacing(builder), -scale, scale);
}

const struct parameter hc_pre_parameters[] = {TOKENS,  WIDTHS, STREAMS, {"gated", "0" ON_NEWER_HOST(" 1")},
                                              LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_hc_pre(struct builder *builder) {
    struct ggml_tensor *streams = streams_of(builder);
    const int64_t *ne = streams->ne;
    const enum spacing spacing = given_spacing(builder);
    return given_choice(builder, "gated")
               ? ggml_dsv4_hc_pre_gated(builder->context, streams,
                                        OPERAND(builder, {ne[0], ne[1], ne[2]}, .spacing = spacing), 0.25F)
               : ggml_dsv4_hc_pre(builder->context, streams,
                                  OPERAND(builder, {ne[1], ne[2]}, .spacing = spacing));
}

const struct parameter hc_post_parameters[] = {TOKENS,  WIDTHS, STREAMS, {"comb", "0 1"},
                                               LAYOUTS, SCALES, {0}};

struct ggml_tensor *build_hc_post(struct builder *builder) {
    struct ggml_tensor *streams = streams_of(builder);
    const int64_t *ne = streams->ne;
    const enum spacing spacing = given_spacing(builder);
    struct ggml_tensor *update = OPERAND(builder, {ne[0], ne[2]}, .spacing = spacing);
    struct ggml_tensor *gates = OPERAND(builder, {ne[1], ne[2]}, .spacing = spacing);
    if (!HOST_HAS_NEWER_MODES && !given_choice(builder, "comb")) {
        return NULL;
    }
    return ggml_dsv4_hc_post(
        builder->context, update, streams, gates,
        given_choice(builder, "comb") ? OPERAND(builder, {ne[1], ne[1], ne[2]}, .spacing = spacing) : NULL);
}
