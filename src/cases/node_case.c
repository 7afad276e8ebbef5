#include "cases/node_case.h"

#include <math.h>

#include "cases/compare.h"
#include "cases/domains.h"
#include "cases/elements.h"
#include "cases/float64.h"
#include "cases/rounding.h"

// The node's op on the value's layout in `memory`. Elements that are only moved, and that floats might not
// hold exactly, become small integers.
static struct ggml_tensor tensor_of(const struct node_case *c, char *memory, const struct node *node,
                                    const struct value *value) {
    struct ggml_tensor tensor = {.type = value->type, .op = node->tensor->op};
    memcpy(tensor.op_params, node->tensor->op_params, sizeof tensor.op_params);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        tensor.ne[dim] = value->ne[dim];
        tensor.nb[dim] = value->nb[dim];
    }
    tensor.data = memory + (value_is_empty(value) ? 0 : value_address(value) - c->memory.address);
    const size_t bytes = ggml_type_size(value->type);
    if (domain_is_bytes(node) && bytes <= 2) {
        tensor.type = bytes == 2 ? GGML_TYPE_I16 : GGML_TYPE_I8;
    } else if (domain_is_bytes(node) && bytes != sizeof(float)) {
        tensor.type = GGML_TYPE_I8;
        tensor.ne[0] = (int64_t)ggml_row_size(value->type, value->ne[0]);
        tensor.nb[0] = 1;
    }
    return tensor;
}

static struct contents any_contents(const struct node *node, int slot, enum ggml_type type) {
    if (type == GGML_TYPE_I8 || type == GGML_TYPE_I16) {
        const float most = type == GGML_TYPE_I8 ? INT8_MAX : INT16_MAX;
        return (struct contents){-most, most};
    }
    if (elements_are_indices(type)) { // as data they have the result's type, or are converted
        const bool is_data = slot == 0 || type == node->result->type;
        return (struct contents){is_data ? -1000 : 0, is_data ? 1000 : 0};
    }
    return ggml_blck_size(type) > 1 ? (struct contents){0.25F, 1, FILL_SUBNORMAL_SCALES}
                                    : (struct contents){-2, 2};
}

bool node_case_allocate(struct node_case *c) {
    c->before = malloc(3 * c->memory.bytes);
    if (c->before) {
        c->expected = c->before + c->memory.bytes;
        c->actual = c->expected + c->memory.bytes;
    }
    return c->before != NULL;
}

// Of two nodes that read one input, the one that restricts it fills it last.
bool node_case_fill(struct node_case *c, const struct node *nodes, int count, uint64_t seed) {
    memset(c->before, 0xff, c->memory.bytes);
    bool ok = true;
    for (int turn = 0; turn < 2; turn++) {
        for (int i = 0; ok && i < count * NODE_SOURCES; i++) {
            const struct node *node = &nodes[i / NODE_SOURCES];
            const int slot = i % NODE_SOURCES;
            const struct value *source = node->sources[slot];
            if (!source || value_is_empty(source) || (source->producer && source->producer->op != OP_NONE)) {
                continue;
            }
            const struct ggml_tensor tensor = tensor_of(c, c->before, node, source);
            struct contents contents;
            const bool is_restricted = domain_contents(node, slot, &contents);
            contents = is_restricted ? contents : any_contents(node, slot, tensor.type);
            ok = is_restricted != turn || fill_tensor(&tensor, tensor.data, &contents, hash_mix(seed, i));
        }
    }
    memcpy(c->expected, c->before, c->memory.bytes);
    c->tolerance = 0;
    return ok;
}

// The reference works on packed f32 and indices alone. The CPU backend stops the process at many a layout or
// type that Scoria takes, and float64 has only f32 results.
static enum ggml_type reference_type(enum ggml_type type) {
    return elements_are_indices(type) ? type : GGML_TYPE_F32;
}

bool node_case_needs_cpu(const struct node *node) {
    struct ggml_tensor converted = *node->tensor;
    converted.type = reference_type(converted.type);
    return !float64_covers(&converted);
}

// A packed copy, whose data the caller frees. That is NULL when out of memory.
static struct ggml_tensor convert_for_reference(const struct ggml_tensor *tensor) {
    struct ggml_tensor packed = *tensor;
    packed.type = reference_type(tensor->type);
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        packed.nb[dim] = dim ? packed.nb[dim - 1] * packed.ne[dim - 1] : ggml_type_size(packed.type);
    }
    float *values = elements_read(tensor);
    packed.data = values;
    if (values && packed.type != GGML_TYPE_F32) {
        packed.data = malloc(ggml_nbytes(&packed) + 1);
        for (int64_t row = 0; packed.data && row < ggml_nrows(&packed); row++) {
            elements_write_row(&packed, row, values + row * packed.ne[0]);
        }
        free(values);
    }
    return packed;
}

// Rows that the node has left alone keep their bytes, which quantising them again might not.
static bool convert_back(const struct ggml_tensor *packed, const struct ggml_tensor *result) {
    const size_t width = (size_t)result->ne[0];
    float *fresh = malloc(2 * width * sizeof *fresh), *old = fresh + width;
    if (!fresh) {
        return false;
    }
    for (int64_t row = 0; row < ggml_nrows(result); row++) {
        elements_read_row(packed, packed->data, row, fresh);
        elements_read_row(result, result->data, row, old);
        if (memcmp((char *)fresh, (char *)old, width * sizeof *fresh) != 0) {
            elements_write_row(result, row, fresh);
        }
    }
    free(fresh);
    return true;
}

static bool compare(const struct node_case *c, const struct ggml_tensor *result, struct error *fault) {
    const size_t offset = (char *)result->data - c->expected;
    const double error = compare_error(result, c->actual + offset, c->before + offset);
    if (error > c->tolerance) {
        error_set(fault, "its result is wrong (NMSE %.3g in %s)", error, ggml_op_desc(result));
    }
    if (compare_is_sort(result)) {
        compare_adopt_columns(result, (const int32_t *)(c->actual + offset));
    }
    return !isnan(error);
}

bool node_case_compute(struct node_case *c, const struct node *node, bool is_written, ggml_backend_t cpu,
                       struct error *fault, struct error *error) {
    struct ggml_tensor result = tensor_of(c, c->expected, node, node->result),
                       packed = convert_for_reference(&result);
    struct ggml_tensor sources[NODE_SOURCES] = {0};
    bool ok = packed.data != NULL;
    for (int slot = 0; ok && slot < NODE_SOURCES; slot++) {
        if (node->sources[slot]) {
            const struct ggml_tensor source = tensor_of(c, c->expected, node, node->sources[slot]);
            sources[slot] = convert_for_reference(&source);
            result.src[slot] = packed.src[slot] = &sources[slot];
            ok = sources[slot].data != NULL;
        }
    }
    c->tolerance = fmax(c->tolerance, compare_tolerance(&result));
    ok = ok && reference_compute(cpu, &packed, error) && convert_back(&packed, &result) &&
         (!is_written || compare(c, &result, fault));
    for (int slot = 0; ok && slot < NODE_SOURCES; slot++) {
        if (op_writes_source(node->op, slot)) {
            const struct ggml_tensor written = tensor_of(c, c->expected, node, node->sources[slot]);
            ok = convert_back(&sources[slot], &written) && compare(c, &written, fault);
        }
    }
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        free(sources[slot].data);
    }
    free(packed.data);
    return ok || error_set(error, "out of host memory");
}

void node_case_tensors(const struct node_case *c, char *copy, const struct node *node,
                       struct node_tensors *tensors) {
    tensors->result = tensor_of(c, copy, node, node->result);
    for (int slot = 0; slot < NODE_SOURCES; slot++) {
        if (node->sources[slot]) {
            tensors->sources[slot] = tensor_of(c, copy, node, node->sources[slot]);
            tensors->sources[slot].op = op_number(OP_NONE);
            tensors->result.src[slot] = &tensors->sources[slot];
        }
    }
}

static double distance(const struct ggml_tensor *expected, const struct ggml_tensor *actual) {
    float *values = elements_read(expected);
    bool has_number = false;
    for (int64_t i = 0; values && i < ggml_nelements(expected); i++) {
        has_number |= !isnan(values[i]);
    }
    const double error = !values ? NAN : has_number ? compare_error(expected, actual->data, NULL) : INFINITY;
    free(values);
    return error;
}

double node_case_distance(const struct node_tensors *expected, const struct node_tensors *actual) {
    double greatest = distance(&expected->result, &actual->result);
    for (int slot = 0; slot < NODE_SOURCES && !isnan(greatest); slot++) {
        if (op_writes_source(tensor_op(&expected->result), slot)) {
            const double error = distance(&expected->sources[slot], &actual->sources[slot]);
            greatest = error <= greatest ? greatest : error;
        }
    }
    return greatest;
}
