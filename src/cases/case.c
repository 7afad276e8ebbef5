#include "cases/case.h"

#include <math.h>

#include "base/random.h"
#include "cases/compare.h"
#include "cases/elements.h"
#include "cases/graph_copy.h"

#define SINGLE_VALUE_ALLOWANCE 200

bool case_init(struct seeded_case *c, uint64_t seed, struct error *error) {
    const size_t bytes =
        ggml_tensor_overhead() * 2 * CASE_MAX_NODES + ggml_graph_overhead_custom(CASE_MAX_NODES, false);
    // ggml would abort if it could not allocate this itself.
    *c = (struct seeded_case){.seed = seed, .context_memory = malloc(bytes)};
    if (!c->context_memory) {
        return error_set(error, "out of host memory");
    }
    c->context = ggml_init((struct ggml_init_params){bytes, c->context_memory, .no_alloc = true});
    c->graph = ggml_new_graph_custom(c->context, CASE_MAX_NODES, false);
    return true;
}

bool case_build(struct seeded_case *c, case_builder *build, const void *parameters, uint64_t seed,
                struct error *error) {
    if (!case_init(c, seed, error)) {
        return false;
    }
    build(c, parameters);
    return true;
}

void case_finish(struct seeded_case *c) {
    graph_copy_destroy(c->reference);
    ggml_free(c->context);
    free(c->context_memory);
}

static uint64_t input_seed(const struct seeded_case *c, int input) {
    return hash_mix(hash_mix(1, c->seed), input);
}

static struct ggml_tensor *random_view(struct ggml_context *context, const struct input_spec *spec,
                                       uint64_t random) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        random = hash_mix(random, spec->ne[dim]);
    }
    const int first_shuffled = spec->layout == LAYOUT_ANY           ? 0
                               : spec->layout == LAYOUT_PACKED_ROWS ? 1
                                                                    : GGML_MAX_DIMS;
    int order[GGML_MAX_DIMS] = {0, 1, 2, 3};
    for (int i = first_shuffled; i < GGML_MAX_DIMS; i++) {
        const int other = (int)random_integer(&random, i, GGML_MAX_DIMS - 1), dim = order[other];
        order[other] = order[i];
        order[i] = dim;
    }
    const int rotation = spec->layout == LAYOUT_PERMUTED ? (int)random_integer(&random, 1, 2) : 0;
    for (int i = 1; rotation && i < GGML_MAX_DIMS; i++) {
        order[i] = 1 + (i - 1 + rotation) % 3;
    }

    // Extents are in blocks. Half of the other views keep the alignment that wide accesses need.
    const bool is_unaligned = spec->layout >= LAYOUT_SPACED_PLANES;
    const int64_t *ne = spec->ne, block = ggml_blck_size(spec->type),
                  unit = !is_unaligned && random_flag(&random) ? 8 : 1;
    const size_t block_bytes = ggml_type_size(spec->type);
    int64_t extent = 1;
    size_t strides[GGML_MAX_DIMS];
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        const int dim = order[i];
        if (i == 1 || (i > 1 && spec->layout != LAYOUT_SPACED_ROWS)) {
            extent += unit * random_integer(&random, 0, is_unaligned ? 5 : 2);
        }
        strides[dim] = extent * block_bytes;
        extent *= dim == 0 ? ne[0] / block : ne[dim];
    }
    const int64_t offset = unit * random_integer(&random, 1, is_unaligned ? 9 : 3);
    struct ggml_tensor *storage = ggml_new_tensor_1d(context, spec->type, (offset + extent + 8) * block);
    struct ggml_tensor *view = ggml_view_4d(context, storage, ne[0], ne[1], ne[2], ne[3], strides[1],
                                            strides[2], strides[3], offset * block_bytes);
    view->nb[0] = strides[0];
    return view;
}

static struct ggml_tensor *misaligned_view(struct ggml_context *context, const struct input_spec *spec) {
    const int64_t *ne = spec->ne, count = ne[0] * ne[1] * ne[2] * ne[3];
    struct ggml_tensor *storage = ggml_new_tensor_1d(context, spec->type, count + ggml_blck_size(spec->type));
    return ggml_reshape_4d(context, ggml_view_1d(context, storage, count, ggml_type_size(spec->type)), ne[0],
                           ne[1], ne[2], ne[3]);
}

struct ggml_tensor *case_input(struct seeded_case *c, struct input_spec spec) {
    GGML_ASSERT(c->input_count < CASE_MAX_INPUTS);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        spec.ne[dim] += spec.ne[dim] == 0;
    }
    if (spec.least == 0 && spec.most == 0 && !elements_are_indices(spec.type) &&
        (spec.fill == FILL_UNIFORM || spec.fill == FILL_MASK || fill_draws_blocks(spec.fill))) {
        spec.least = fill_draws_blocks(spec.fill) ? 0.25F : -1;
        spec.most = 1;
    }
    struct ggml_tensor *tensor =
        spec.layout == LAYOUT_CONTIGUOUS   ? ggml_new_tensor(c->context, spec.type, GGML_MAX_DIMS, spec.ne)
        : spec.layout == LAYOUT_MISALIGNED ? misaligned_view(c->context, &spec)
                                           : random_view(c->context, &spec, ~input_seed(c, c->input_count));
    struct ggml_tensor *storage = tensor->view_src ? tensor->view_src : tensor;
    ggml_set_input(storage);
    c->inputs[c->input_count++] =
        (struct case_input){tensor, storage, {spec.least, spec.most, spec.fill, spec.step, spec.values}};
    return tensor;
}

void case_output(struct seeded_case *c, struct ggml_tensor *tensor) {
    GGML_ASSERT(c->output_count < CASE_MAX_INPUTS);
    ggml_set_output(tensor);
    ggml_set_output(tensor->view_src ? tensor->view_src : tensor);
    ggml_build_forward_expand(c->graph, tensor);
    c->outputs[c->output_count++] = tensor;
}

void *case_input_bytes(const struct seeded_case *c, int input) {
    const struct case_input *own = &c->inputs[input];
    char *bytes = malloc(ggml_nbytes(own->storage) + 1);
    if (bytes && own->storage != own->tensor) {
        memset(bytes, 0xff, ggml_nbytes(own->storage));
    }
    if (bytes &&
        !fill_tensor(own->tensor, bytes + own->tensor->view_offs, &own->contents, input_seed(c, input))) {
        free(bytes);
        return NULL;
    }
    return bytes;
}

struct graph_copy *case_copy_graph(const struct seeded_case *c, struct error *error) {
    struct graph_copy *copy =
        graph_copy_create(ggml_graph_nodes(c->graph), ggml_graph_n_nodes(c->graph), error);
    for (int output = 0; copy && output < c->output_count; output++) {
        graph_copy_find(copy, c->outputs[output])->is_output = true;
    }
    for (int input = 0; copy && input < c->input_count; input++) {
        struct copied_tensor *storage = graph_copy_find(copy, c->inputs[input].storage);
        if (!storage) {
            continue;
        }
        storage->memory = case_input_bytes(c, input);
        if (!storage->memory) {
            error_set(error, "out of host memory");
            graph_copy_destroy(copy);
            return NULL;
        }
    }
    return copy;
}

bool case_compute_reference(struct seeded_case *c, struct error *error) {
    case_drop_reference(c);
    c->reference = case_copy_graph(c, error);
    if (c->reference && !graph_copy_compute(c->reference, NULL, error)) {
        case_drop_reference(c);
    }
    return c->reference != NULL;
}

void case_drop_reference(struct seeded_case *c) {
    graph_copy_destroy(c->reference);
    c->reference = NULL;
}

enum case_verdict case_judge(const struct seeded_case *c, int output, const void *actual,
                             struct error *cause) {
    const struct copied_tensor *expected = graph_copy_find(c->reference, c->outputs[output]);
    struct deviation deviation;
    if (!compare_rows(&expected->tensor, actual, expected->before, NULL, &deviation)) {
        error_set(cause, "out of host memory");
        return VERDICT_NO_MEMORY;
    }
    const double allowed = expected->tolerance * deviation.energy;
    if (deviation.error <= allowed &&
        deviation.worst * (double)deviation.count <= SINGLE_VALUE_ALLOWANCE * allowed) {
        return VERDICT_RIGHT;
    }
    error_set(cause, "its result is wrong (NMSE %.3g; the worst value is off by %.3g)",
              deviation_nmse(&deviation), sqrt(deviation.worst));
    return VERDICT_WRONG;
}
