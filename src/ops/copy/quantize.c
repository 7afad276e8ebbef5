#include "ops/copy/quantize.h"

#include "kernel/element.h"
#include "kernel/types.h"
#include "shaders.h"

static bool is_narrow(enum ggml_type type) {
    return (int)type == QUANTIZE_Q1_0 || (int)type == QUANTIZE_Q2_0;
}

static bool has_quantizer(enum ggml_type type) {
    switch ((int)type) {
    case QUANTIZE_Q4_0:
    case QUANTIZE_Q4_1:
    case QUANTIZE_Q5_0:
    case QUANTIZE_Q5_1:
    case QUANTIZE_Q8_0:
    case QUANTIZE_IQ4_NL: return true;
    default: return is_narrow(type);
    }
}

bool quantization_prepare(struct builder *builder, const struct value *target, const struct value *source,
                          struct quantization *quantization) {
    const int64_t block = ggml_blck_size(target->type);
    *quantization = (struct quantization){view_of(target), view_of(source), source->nb[0]};
    quantization->source.extent[0] /= block;
    quantization->source.stride[0] *= block;
    if (!element_is_float(source->type) || !has_quantizer(target->type) || !type_is_as_listed(target->type)) {
        return builder_decline(builder, "%s cannot be converted to %s", ggml_type_name(source->type),
                               ggml_type_name(target->type));
    }
    if (source->ne[0] % block != 0 || target->ne[0] % block != 0 ||
        (target->offset | target->nb[0] | target->nb[1] | target->nb[2] | target->nb[3]) % 2 != 0) {
        return builder_decline(builder, "the rows cut through blocks of %s", ggml_type_name(target->type));
    }
    return true;
}

void quantization_emit(struct builder *builder, const struct quantization *quantization) {
    const struct view *target = &quantization->target, *source = &quantization->source,
                      *indices = quantization->indices;
    const uint64_t block = ggml_blck_size(target->type), element_bytes = ggml_type_size(source->type);
    quantize_arguments arguments = {.target = bind_view(builder, ACCESS_WRITE, target),
                                    .source = view_strided(source),
                                    .element_stride = quantization->element_stride,
                                    .index_report = builder_index_report(builder),
                                    .target_rows = target->extent[1]};
    const uint64_t *stride = arguments.source.stride;
    const bool loads_vec4 =
        quantization->element_stride == element_bytes &&
        (source->address | stride[0] | stride[1] | stride[2] | stride[3]) % (4 * element_bytes) == 0;
    // The view ends at the first element of its last block.
    struct range read = view_range(source);
    read.bytes += (block - 1) * quantization->element_stride;
    bind_range(builder, ACCESS_READ, read);
    struct dispatch dispatch = {
        .kernel = {is_narrow(target->type) ? &shader_quantize_narrow : &shader_quantize,
                   .constants = {[QUANTIZE_SOURCE_TYPE_CONSTANT] = source->type,
                                 [QUANTIZE_TARGET_TYPE_CONSTANT] = target->type,
                                 [QUANTIZE_LOADS_VEC4_CONSTANT] = loads_vec4,
                                 [QUANTIZE_INDEX_BYTES_CONSTANT] =
                                     indices ? ggml_type_size(indices->type) : 0}},
        WITH_ARGUMENTS(arguments),
        .bytes = view_elements(source) * (block * element_bytes + ggml_type_size(target->type))};
    if (indices) {
        arguments.indices = bind_repeating(builder, indices);
    }
    const uint64_t lanes[4] = {source->extent[0] * (is_narrow(target->type) ? 1 : QUANTIZE_LANES),
                               source->extent[1], source->extent[2], source->extent[3]};
    arguments.shape = walk_elements(builder, lanes, 1, &dispatch);
    builder_emit(builder, &dispatch);
}
