// Shrinks an excerpt one axis at a time. A cut starts at one dimension of one value, and spreads to all that
// must keep in step with it: through a node by its op's axes, and through a storage by the strides. It stands
// only if the excerpt is then lowered to the same kernels.
#include "cases/domains.h"
#include "compile/excerpt.h"

// A value is cut to about this size. A view with gaps counts an element for every 16 bytes that it spans.
#define WANTED_ELEMENTS ((uint64_t)16384)
#define NO_DIMENSION (-1)
#define CROSSED (-2)

struct cut {
    struct excerpt *excerpt;
    int64_t from, to;    // the axis's extents
    int *dimensions;     // by value: the one that shrinks, or NO_DIMENSION
    struct value *uncut; // by value
    uint64_t *strides;   // by storage: the axis's, or 0
    bool *closes_up;     // by storage
    bool has_spread, is_impossible;
};

static uint64_t size_of(const struct value *value) {
    return max_u64(value_elements(value), value_bytes(value) / 16);
}

static int *dimension_of(const struct cut *cut, const struct value *value) {
    return &cut->dimensions[value - cut->excerpt->graph.values];
}

static uint64_t *stride_of(const struct cut *cut, const struct value *value) {
    return &cut->strides[value->storage - cut->excerpt->graph.storages];
}

static void mark(struct cut *cut, const struct value *value, int dim) {
    int *marked = dimension_of(cut, value);
    if (dim < 0 || (*marked != NO_DIMENSION && *marked != dim) || value->ne[dim] % cut->from != 0 ||
        value->nb[dim] == 0 || (dim == 0 && ggml_blck_size(value->type) > 1)) {
        cut->is_impossible = true;
    } else if (*marked == NO_DIMENSION) {
        *marked = dim;
        cut->has_spread = true;
    }
}

// The dimension that runs along the whole of the axis with this stride. CROSSED if one covers only a part.
static int find_along(const struct cut *cut, const struct value *value, uint64_t stride) {
    const uint64_t length = stride * cut->from;
    int found = NO_DIMENSION;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        const uint64_t count = value->ne[dim] / (dim == 0 ? ggml_blck_size(value->type) : 1);
        const uint64_t reach = value->nb[dim] * count;
        if (count > 1 && value->nb[dim] < length && reach > stride) {
            if (found != NO_DIMENSION || stride % value->nb[dim] != 0 || reach % length != 0) {
                return CROSSED;
            }
            found = dim;
        }
    }
    return found;
}

// Of a dimension that is a multiple of the axis, the axis is the outer factor.
static uint64_t axis_stride(const struct cut *cut, const struct value *value, int dim) {
    return value->nb[dim] * (value->ne[dim] / cut->from);
}

static void spread_through_storage(struct cut *cut, const struct value *value) {
    uint64_t *stride = stride_of(cut, value);
    const int marked = *dimension_of(cut, value);
    if (!*stride && marked != NO_DIMENSION) {
        *stride = axis_stride(cut, value, marked);
        cut->has_spread = true;
    }
    const int along = *stride ? find_along(cut, value, *stride) : NO_DIMENSION;
    if (along != marked) {
        mark(cut, value, along);
    }
    cut->is_impossible |= *stride && value->offset % (*stride * cut->from) >= *stride;
}

static void spread_through_copy(struct cut *cut, const struct value *from, const struct value *to) {
    const int dim = *dimension_of(cut, from);
    if (dim != NO_DIMENSION && *dimension_of(cut, to) == NO_DIMENSION) {
        const struct value packed_from = value_packed(GGML_TYPE_I8, from->ne, 0),
                           packed_to = value_packed(GGML_TYPE_I8, to->ne, 0);
        mark(cut, to, find_along(cut, &packed_to, axis_stride(cut, &packed_from, dim)));
    }
}

// Operand 0 is the result, and the sources follow.
static const struct value *operand_of(const struct node *node, int operand) {
    return operand ? node->sources[operand - 1] : node->result;
}

static void spread_through_node(struct cut *cut, const struct node *node) {
    const char *axes = domain_axes(node);
    if (strcmp(axes, AXES_OF_A_COPY) == 0) {
        spread_through_copy(cut, node->result, node->sources[0]);
        spread_through_copy(cut, node->sources[0], node->result);
        return;
    }
    for (int operand = 0; operand <= NODE_SOURCES; operand++) {
        const struct value *value = operand_of(node, operand);
        if (!value || *dimension_of(cut, value) == NO_DIMENSION) {
            continue;
        }
        const char letter = domain_letter(axes, operand, *dimension_of(cut, value));
        cut->is_impossible |= letter == '.';
        for (int i = 0; letter != '.' && i < (NODE_SOURCES + 1) * GGML_MAX_DIMS; i++) {
            const struct value *other = operand_of(node, i / GGML_MAX_DIMS);
            const int dim = i % GGML_MAX_DIMS;
            if (other && other->ne[dim] != 1 && domain_letter(axes, i / GGML_MAX_DIMS, dim) == letter) {
                mark(cut, other, dim);
            }
        }
    }
}

// Finds all that shrinks with the value's dimension. False if something cannot.
static bool plan_cut(struct cut *cut, const struct value *start, int dim) {
    const struct graph *graph = &cut->excerpt->graph;
    for (int i = 0; i < graph->value_count; i++) {
        cut->dimensions[i] = NO_DIMENSION;
    }
    memset(cut->strides, 0, graph->storage_count * sizeof *cut->strides);
    cut->from = start->ne[dim];
    cut->is_impossible = false;
    mark(cut, start, dim);
    while (cut->has_spread && !cut->is_impossible) {
        cut->has_spread = false;
        for (int i = 0; i < graph->value_count; i++) {
            spread_through_storage(cut, &graph->values[i]);
        }
        for (int i = 0; i < cut->excerpt->member_count; i++) {
            spread_through_node(cut, &cut->excerpt->members[i]);
        }
    }
    return !cut->is_impossible;
}

// Whether every stride beyond the axis is a multiple of its length. Otherwise the storage keeps its gaps.
static bool can_close_up(const struct storage *storage, uint64_t length) {
    bool can = true;
    for (const struct use *use = storage->uses; use < storage->uses + storage->use_count; use++) {
        for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
            const uint64_t stride = use->value->nb[dim];
            can &= use->value->ne[dim] == 1 || stride < length || stride % length == 0;
        }
    }
    return can;
}

static void apply_cut(const struct cut *cut) {
    const struct graph *graph = &cut->excerpt->graph;
    for (int i = 0; i < graph->value_count; i++) {
        struct value *value = &graph->values[i];
        *value = cut->uncut[i];
        if (cut->dimensions[i] != NO_DIMENSION) {
            value->ne[cut->dimensions[i]] = value->ne[cut->dimensions[i]] / cut->from * cut->to;
        }
        if (cut->closes_up[value->storage - graph->storages]) {
            const uint64_t length = *stride_of(cut, value) * cut->from;
            const uint64_t removed = *stride_of(cut, value) * (cut->from - cut->to);
            value->offset -= value->offset / length * removed;
            for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
                value->nb[dim] -= value->nb[dim] / length * removed;
            }
        }
    }
}

static bool gives(struct excerpt *excerpt, const struct target *target, const struct kernel_set *wanted) {
    struct kernel_set kernels;
    bool same = excerpt_list_kernels(excerpt, target, &kernels) && kernels.count == wanted->count;
    for (int i = 0; same && i < kernels.count; i++) {
        same = kernel_set_holds(wanted, &kernels.kernels[i]);
    }
    return same;
}

// The new extent keeps the low bits of the old, on which alignments depend: more of them at each attempt.
static void try_cut(struct cut *cut, const struct target *target, const struct kernel_set *kernels,
                    uint64_t size) {
    const struct graph *graph = &cut->excerpt->graph;
    memcpy(cut->uncut, graph->values, graph->value_count * sizeof *cut->uncut);
    for (int i = 0; i < graph->storage_count; i++) {
        cut->closes_up[i] = cut->strides[i] && can_close_up(&graph->storages[i], cut->strides[i] * cut->from);
    }
    int64_t power = (int64_t)max_u64(2, power_of_two_at_least(WANTED_ELEMENTS * cut->from / size + 1) / 2);
    for (; power + cut->from % power < cut->from; power *= 2) {
        cut->to = power + cut->from % power;
        apply_cut(cut);
        if (gives(cut->excerpt, target, kernels)) {
            return;
        }
    }
    memcpy(graph->values, cut->uncut, graph->value_count * sizeof *cut->uncut);
}

bool excerpt_shrink(struct excerpt *excerpt, const struct target *target, const struct kernel_set *kernels) {
    const struct graph *graph = &excerpt->graph;
    struct cut cut = {excerpt, .dimensions = calloc(graph->value_count, sizeof *cut.dimensions),
                      .uncut = malloc(graph->value_count * sizeof *cut.uncut),
                      .strides = malloc(graph->storage_count * sizeof *cut.strides),
                      .closes_up = malloc(graph->storage_count * sizeof *cut.closes_up)};
    const bool ok = cut.dimensions && cut.uncut && cut.strides && cut.closes_up;
    // The outer dimensions go first, since a kernel's loops are along the inner ones.
    for (int dim = GGML_MAX_DIMS - 1; ok && dim >= 0; dim--) {
        for (const struct value *value = graph->values; value < graph->values + graph->value_count; value++) {
            if (size_of(value) > 2 * WANTED_ELEMENTS && value->ne[dim] > 1 && plan_cut(&cut, value, dim)) {
                try_cut(&cut, target, kernels, size_of(value));
            }
        }
    }
    free(cut.dimensions);
    free(cut.uncut);
    free(cut.strides);
    free(cut.closes_up);
    return ok;
}
