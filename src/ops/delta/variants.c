#include "ops/delta/variants.h"

#include <math.h>

#include "cases/variant_case.h"
#include "ops/delta/chunk.h"
#include "ops/delta/f32_chunk.h"
#include "ops/delta/operands.h"
#include "ops/table.h"

#define MOST_TIMED_HEADS 256

struct delta_config {
    struct gpu_kernel kernel;
    struct delta_scan_shape scan; // of the chunked kernels
    bool skips_redo;              // in a self-test, where the redo would cover up for a miscompiled scan
};

static uint32_t chunkable_tokens(const struct delta_operands *operands) {
    const uint64_t tokens = (uint64_t)operands->values->ne[2];
    return (uint32_t)(tokens - min_u64(tokens, max_u64(operands->slots - 1, DELTA_TAIL_TOKENS)));
}

static const char *configure_tokens(const struct builder *builder, const void *operands,
                                    const void *parameters, void *config) {
    (void)builder;
    const struct delta_net net = delta_net_of(operands);
    const uint32_t team_columns = *(const uint32_t *)parameters;
    *(struct delta_config *)config = (struct delta_config){delta_tokens_kernel(&net, team_columns)};
    return NULL;
}

// First moves aside any state that lies in a row which a snapshot will overwrite.
static struct delta_net begin_net(struct builder *builder, const struct delta_operands *operands) {
    struct delta_net net = delta_net_of(operands);
    if (operands->rows) {
        net.rows = state_rows_emit(
            builder, &(struct state_rows){operands->states, operands->rows, &operands->snapshots});
        net.arguments.rows = net.rows.address;
    }
    return net;
}

static void emit_tokens(struct builder *builder, const void *operands, const void *configured) {
    const struct delta_config *config = configured;
    const struct delta_net net = begin_net(builder, operands);
    delta_emit_tokens(builder, &net, 0, config->kernel);
}

static const char *configure_chunks(const struct builder *builder, const void *operands,
                                    const void *parameters, void *config) {
    const struct delta_net net = delta_net_of(operands);
    const struct gpu_caps *caps = builder_caps(builder);
    if (chunkable_tokens(operands) <= MAX_FIXED_TOKENS) {
        return "a small batch goes token by token";
    }
    if (caps->tier != GPU_TIER_COOPMAT || caps->limits.subgroup_size < DELTA_TEAM_LANES) {
        return "the device has no cooperative matrices on subgroups of 8 or more";
    }
    const struct delta_scan_shape shape =
        delta_scan_fit(caps, &net, *(const struct delta_scan_shape *)parameters);
    *(struct delta_config *)config =
        (struct delta_config){delta_scan_kernel(caps, &net, shape), .scan = shape};
    return delta_chunks_obstacle(builder, &net, shape);
}

static void emit_chunks(struct builder *builder, const void *operands, const void *configured) {
    const struct delta_config *config = configured;
    struct delta_net net = begin_net(builder, operands);
    net.skips_redo = config->skips_redo;
    delta_emit_chunks(builder, &net, chunkable_tokens(operands), config->scan, config->kernel);
}

static const char *configure_f32_chunks(const struct builder *builder, const void *operands,
                                        const void *parameters, void *config) {
    (void)parameters;
    const struct delta_net net = delta_net_of(operands);
    *(struct delta_config *)config = (struct delta_config){delta_f32_scan_kernel(&net)};
    return chunkable_tokens(operands) <= MAX_FIXED_TOKENS ? "a small batch goes token by token"
                                                          : delta_f32_chunks_obstacle(builder, &net);
}

static void emit_f32_chunks(struct builder *builder, const void *operands, const void *configured) {
    const struct delta_config *config = configured;
    const struct delta_net net = begin_net(builder, operands);
    delta_emit_f32_chunks(builder, &net, chunkable_tokens(operands), config->kernel);
}

enum { PER_CHANNEL, HEAD_SIZE, HEADS, TOKENS };

// The queries, keys and values, as views of a convolution.
static void build_convolution(struct variant_case *c, const int64_t ne[GGML_MAX_DIMS],
                              struct ggml_tensor *vectors[3], struct convolution *convolution) {
    enum { TAPS = 4 };
    struct ggml_context *context = c->seeded.context;
    const int64_t channels = 3 * ne[0] * ne[1];
    struct ggml_tensor *history = CASE_INPUT(&c->seeded, {TAPS - 1, channels, ne[3]});
    struct ggml_tensor *fresh = ggml_transpose(context, CASE_INPUT(&c->seeded, {channels, ne[2], ne[3]}));
    struct ggml_tensor *filters = CASE_INPUT(&c->seeded, {TAPS, channels});
    struct ggml_tensor *result =
        ggml_silu(context, ggml_ssm_conv(context, ggml_concat(context, history, fresh, 0), filters));
    *convolution = (struct convolution){case_value(c, result), case_value(c, history), case_value(c, fresh),
                                        case_value(c, filters)};
    for (int i = 0; i < 3; i++) {
        vectors[i] = ggml_view_4d(context, result, ne[0], ne[1], ne[2], ne[3], ne[0] * sizeof(float),
                                  result->nb[1], result->nb[2], i * ne[0] * ne[1] * sizeof(float));
    }
}

// One snapshot of one sequence, in these DELTA_ modes; or of two that start from each other's rows of a
// cache. With or without the fused parts, a key is a little shorter than 1, and the state fades by a few
// hundredths for each token.
static void build_case(struct variant_case *c, const struct tuning_key *key, uint32_t modes, bool trades_rows,
                       struct delta_operands *operands) {
    static const float rows_to_read[] = {1, 0};
    const int64_t size = (int64_t)key->sizes[HEAD_SIZE], heads = (int64_t)key->sizes[HEADS];
    const int64_t tokens = (int64_t)key->sizes[TOKENS], gate_width = key->sizes[PER_CHANNEL] ? size : 1;
    const int64_t sequences = trades_rows ? 2 : 1;
    const bool raw_gates = modes & DELTA_RAW_GATE, raw_betas = modes & DELTA_RAW_BETA;
    struct seeded_case *seeded = &c->seeded;
    struct ggml_context *context = seeded->context;
    struct ggml_tensor *vectors[3];
    struct convolution convolution = {0};
    if (modes & DELTA_CONVOLVES) {
        build_convolution(c, (int64_t[]){size, heads, tokens, sequences}, vectors, &convolution);
    }
    for (int i = 0; i < 3 && !convolution.result; i++) {
        const float most = i == 2 || modes & DELTA_NORMS ? 1 : 1.5F / sqrtf((float)size);
        vectors[i] = CASE_INPUT(seeded, {size, heads, tokens, sequences}, .least = -most, .most = most);
    }
    struct ggml_tensor *queries = vectors[0], *keys = vectors[1], *values = vectors[2];
    struct ggml_tensor *gates = CASE_INPUT(seeded, {gate_width, heads, tokens, sequences},
                                           .least = raw_gates ? -1 : -0.1F, .most = raw_gates ? 1 : -0.01F);
    struct ggml_tensor *betas = CASE_INPUT(seeded, {1, heads, tokens, sequences},
                                           .least = raw_betas ? -1 : 0.25F, .most = raw_betas ? 1 : 0.75F);
    struct ggml_tensor *states = CASE_INPUT(seeded, {size * size * heads, modes & DELTA_ROWS ? 2 : 1});
    *operands = (struct delta_operands){case_value(c, queries),
                                        case_value(c, keys),
                                        case_value(c, values),
                                        .gates = case_value(c, gates),
                                        .betas = case_value(c, betas),
                                        .states = case_value(c, states),
                                        .per_channel = key->sizes[PER_CHANNEL],
                                        .raw_betas = raw_betas,
                                        .has_norms = modes & DELTA_NORMS,
                                        .slots = 1,
                                        .convolution = convolution};
    if (raw_gates) {
        struct ggml_tensor *bias = CASE_INPUT(seeded, {gate_width, heads});
        struct ggml_tensor *scale = CASE_INPUT(seeded, {1, heads}, .least = -0.1F, .most = -0.02F);
        operands->gate_bias = case_value(c, bias);
        operands->gate_scale = case_value(c, scale);
        gates = ggml_mul(context, ggml_softplus(context, ggml_add(context, gates, bias)), scale);
    }
    betas = raw_betas ? ggml_sigmoid(context, betas) : betas;
    if (operands->has_norms) {
        operands->norm_epsilon = 0.125F;
        operands->norm_scale = 1 / sqrtf((float)size);
        queries = ggml_scale(context, ggml_rms_norm(context, queries, operands->norm_epsilon),
                             operands->norm_scale);
        keys =
            ggml_scale(context, ggml_rms_norm(context, keys, operands->norm_epsilon), operands->norm_scale);
    }
    if (modes & DELTA_ROWS) {
        struct ggml_tensor *rows =
            CASE_INPUT(seeded, {sequences}, GGML_TYPE_I32, .fill = FILL_VALUES, .values = rows_to_read);
        operands->rows = case_value(c, rows);
        states = ggml_get_rows(context, states, rows);
    }
    struct ggml_tensor *result =
        ggml_gated_delta_net(context, queries, keys, values, gates, betas,
                             ggml_reshape_4d(context, states, size, size, heads, sequences), 1);
    case_output(seeded, trades_rows ? ggml_view_1d(context, result, ggml_nelements(values), 0) : result);
    operands->result = case_value(c, result);
    operands->snapshots = trades_rows ? *operands->states : delta_own_snapshots(operands);
}

static uint32_t modes_of(const void *operands, const void *config) {
    (void)config;
    return delta_net_of(operands).arguments.modes;
}

// Two heads, whose state lasts over two chunks and a part of a third, unless the kernel is built for a small
// batch.
static void self_test_case(struct variant_case *c, const void *problem, void *config, void *small_problem) {
    const struct delta_operands *operands = problem;
    const struct gpu_kernel *kernel = config;
    const uint32_t block = kernel->constants[DELTA_BLOCK_CONSTANT];
    const uint64_t tokens = block ? max_u64(block - 1, 1) : 2 * CHUNK_TOKENS + 3 + DELTA_TAIL_TOKENS;
    const struct tuning_key sizes = {GGML_TYPE_F32,
                                     {operands->per_channel, operands->values->ne[0], 2, tokens}};
    ((struct delta_config *)config)->skips_redo = true;
    build_case(c, &sizes, modes_of(problem, config),
               c->is_for_helpers && operands->rows && operands->values->ne[3] > 1, small_problem);
}

static void tuning_case(struct variant_case *c, const struct tuning_key *key, void *problem) {
    build_case(c, key, 0, false, problem);
}

// One measurement serves the token counts between two powers of two, and is taken halfway.
struct tuning_key delta_tuning_key(bool per_channel, uint64_t head_size, uint64_t heads, uint64_t tokens) {
    return (struct tuning_key){
        GGML_TYPE_F32,
        {[PER_CHANNEL] = per_channel,
         [HEAD_SIZE] = head_size,
         [HEADS] = min_u64(heads, MOST_TIMED_HEADS),
         [TOKENS] = min_u64(power_of_two_at_least(tokens), DELTA_MOST_TIMED_TOKENS) / 4 * 3}};
}

static bool tuning_key(const struct builder *builder, const void *problem, struct tuning_key *key) {
    (void)builder;
    const struct delta_operands *operands = problem;
    const int64_t *extents = operands->values->ne;
    *key = delta_tuning_key(operands->per_channel, extents[0], extents[1] * power_of_two_at_least(extents[3]),
                            chunkable_tokens(operands));
    return chunkable_tokens(operands) > MAX_FIXED_TOKENS;
}

bool delta_is_chunked(const struct variant *variant) {
    return variant->configure != configure_tokens;
}

bool delta_may_chunk(const struct gpu_caps *caps) {
    return caps->tier == GPU_TIER_COOPMAT || caps->limits.subgroup_size >= F32_TEAM_LANES;
}

// The numbers are the value columns of a workgroup of the scan, or of a team of lanes. The chunked kernels
// leave any columns that they flag, and the last tokens, to the token-by-token one.
static const struct variant variants[] = {
    {"delta_tokens_1", configure_tokens, emit_tokens, &(const uint32_t){DELTA_REDO_TEAM_COLUMNS}},
    {"delta_chunked_16", configure_chunks, emit_chunks, &(const struct delta_scan_shape){16, 4},
     .needs_timing = true, .needs = &variants[0]},
    {"delta_chunked_32", configure_chunks, emit_chunks, &(const struct delta_scan_shape){32, 4},
     .needs_timing = true, .needs = &variants[0]},
    {"delta_chunked_f32", configure_f32_chunks, emit_f32_chunks, .needs_timing = true, .needs = &variants[0]},
    {"delta_tokens_2", configure_tokens, emit_tokens, &(const uint32_t){2}},
};

const struct family delta_family = {.name = "delta",
                                    WITH_VARIANTS(variants),
                                    .problem_bytes = sizeof(struct delta_operands),
                                    .config_bytes = sizeof(struct delta_config),
                                    .self_test_case = self_test_case,
                                    .modes = modes_of,
                                    .tuning_key = tuning_key,
                                    .size_names = {"per_channel", "head_size", "heads", "tokens"},
                                    .tuning_case = tuning_case};

bool delta_lower_operands(struct builder *builder, const struct delta_operands *operands) {
    return variant_lower(builder, &delta_family, operands, &(struct delta_config){0});
}
