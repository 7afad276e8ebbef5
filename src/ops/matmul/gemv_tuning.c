// How the variants of the GEMV kernel are timed against each other. A model reads each matrix once for a
// token, so none is found in a cache. A candidate therefore goes through enough copies of the dummy weights
// to outgrow it.
#include "cases/variant_case.h"
#include "ops/matmul/kernels.h"

// Less than this is read in a few microseconds, and seldom alone in its level.
#define MIN_TIMED_BYTES (2 * MIB)

// The bits of KEY_GEMV: what the kernel does beside the matmul.
enum {
    FORM_GEMV = 1,
    FORM_NORM = 2,
    FORM_GLU = 4,
    FORM_SHARED_INPUT = 8,
    FORM_PICKS = 16,
    FORM_COMBINE = 32,
    FORM_GATE = 64
};

static uint64_t matrices_read(const struct tuning_key *key) {
    const uint64_t *sizes = key->sizes;
    return sizes[KEY_USED] ? min_u64(sizes[KEY_USED] * sizes[KEY_TOKENS], sizes[KEY_MATRICES])
                           : sizes[KEY_MATRICES];
}

// A fused gate doubles the weights that are read for each row of the result.
static uint64_t row_bytes(const struct tuning_key *key) {
    return (key->sizes[KEY_GEMV] & FORM_GATE ? 2 : 1) * ggml_row_size(key->type, (int64_t)key->sizes[KEY_K]);
}

static uint64_t form_of(const struct matmul *matmul) {
    return FORM_GEMV | (matmul->prologue.norms ? FORM_NORM : 0) |
           (prologue_gates(&matmul->prologue) ? FORM_GLU : 0) |
           (matmul->ids && matmul->input->ne[1] == 1 ? FORM_SHARED_INPUT : 0) |
           (matmul->scores ? FORM_PICKS : 0) | (matmul->epilogue.gate.weights ? FORM_GATE : 0) |
           (matmul->epilogue.slot_weights ? FORM_COMBINE : 0);
}

bool gemv_tuning_key(const struct builder *builder, const struct matmul *matmul, struct tuning_key *key) {
    key->sizes[KEY_GEMV] = form_of(matmul);
    key->sizes[KEY_TOKENS] = power_of_two_at_least(key->sizes[KEY_TOKENS]);
    const uint64_t bytes_a_row = matrices_read(key) * row_bytes(key);
    key->sizes[KEY_M] =
        min_u64(key->sizes[KEY_M], divide_up(gpu_uncached_bytes(builder_caps(builder)), bytes_a_row));
    return key->sizes[KEY_M] * bytes_a_row >= MIN_TIMED_BYTES;
}

static const struct value *dummy(struct variant_case *c, enum ggml_type type, int64_t ne0, int64_t ne1,
                                 int64_t ne2) {
    return case_value(c, CASE_INPUT(&c->seeded, {ne0, ne1, ne2}, type));
}

static struct prologue dummy_prologue(struct variant_case *c, uint64_t form, int64_t k, int64_t ne1,
                                      int64_t ne2) {
    struct prologue prologue = prologue_plain(dummy(c, GGML_TYPE_F32, k, ne1, ne2));
    if (form & FORM_NORM) {
        prologue.norms = 1;
        prologue.span = k;
        prologue.epsilon = 1;
        prologue.gain = dummy(c, GGML_TYPE_F32, k, 1, 1);
    }
    if (form & FORM_GLU) {
        prologue.glu.variant = GLU_SWIGLU;
        prologue.gates = *dummy(c, GGML_TYPE_F32, k, ne1, ne2);
    }
    return prologue;
}

// A copy holds only the experts that are read. They are the first ones: the ids count up from 0, and scores
// that are all 0 rank in their order.
void gemv_tuning_case(struct variant_case *c, const struct tuning_key *key, struct matmul *matmul) {
    const uint64_t form = key->sizes[KEY_GEMV],
                   stride = matrices_read(key) * key->sizes[KEY_M] * row_bytes(key);
    const int64_t k = (int64_t)key->sizes[KEY_K], m = (int64_t)key->sizes[KEY_M];
    const int64_t matrices = (int64_t)key->sizes[KEY_MATRICES], read = (int64_t)matrices_read(key);
    const int64_t tokens = (int64_t)key->sizes[KEY_TOKENS], used = (int64_t)key->sizes[KEY_USED];
    const int64_t ne1 = used ? used : tokens, ne2 = used ? tokens : matrices;
    const uint64_t copies = divide_up(gpu_uncached_bytes(builder_caps(&c->builder)), stride);
    const int64_t sides = form & FORM_GATE ? 2 : 1;
    struct value *weights = (struct value *)dummy(c, key->type, k, m, sides * read * (int64_t)copies);
    weights->ne[2] = matrices;
    *matmul = (struct matmul){.weights = weights,
                              .input = &matmul->prologue.values,
                              .result = dummy(c, GGML_TYPE_F32, m, form & FORM_COMBINE ? 1 : ne1, ne2),
                              .prologue = dummy_prologue(c, form, k, form & FORM_SHARED_INPUT ? 1 : ne1, ne2),
                              .least_precision = (enum input_type)key->sizes[KEY_PRECISION],
                              .later_copies = {copies - 1, stride}};
    if (used) {
        matmul->ids =
            case_value(c, CASE_INPUT(&c->seeded, {used, tokens}, GGML_TYPE_I32, .most = (float)read - 1,
                                     .fill = FILL_CYCLE, .step = (int32_t)tokens));
        matmul->scores = form & FORM_PICKS ? dummy(c, GGML_TYPE_F32, matrices, tokens, 1) : NULL;
        matmul->epilogue.slot_weights = form & FORM_COMBINE ? dummy(c, GGML_TYPE_F32, 1, used, tokens) : NULL;
    }
    if (form & FORM_GATE) {
        struct value *gate = (struct value *)dummy(c, key->type, k, 1, 1);
        *gate = *weights;
        gate->offset += stride / 2;
        matmul->epilogue.gate = (struct gate){gate, .glu.variant = GLU_SWIGLU};
    }
    weights_format(&c->builder, weights, &matmul->format);
}

// Each candidate is a pipeline to compile, so one that comes out as the default does is left out.
bool gemv_is_plausible(const struct builder *builder, const struct variant *variant,
                       const struct matmul *matmul, const struct matmul_config *config) {
    struct matmul_config usual;
    gemv_configure(builder, matmul, &(struct gemv_shape){0}, &usual);
    return !config->is_gemm && !config->is_grouped &&
           (!variant->needs_timing || !gpu_kernels_equal(&config->kernel, &usual.kernel));
}

void gemv_emit(struct builder *builder, const void *problem, const void *config) {
    struct matmul matmul = *(const struct matmul *)problem;
    struct value weights[2] = {*matmul.weights, matmul.epilogue.gate.weights ? *matmul.epilogue.gate.weights
                                                                             : *matmul.weights};
    matmul_emit(builder, problem, config);
    matmul.weights = &weights[0];
    matmul.epilogue.gate.weights = matmul.epilogue.gate.weights ? &weights[1] : NULL;
    for (uint64_t copy = 0; copy < matmul.later_copies.count; copy++) {
        weights[0].offset += matmul.later_copies.stride;
        weights[1].offset += matmul.later_copies.stride;
        matmul_emit(builder, &matmul, config);
    }
}
