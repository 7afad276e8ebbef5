#include "delta/rig.h"

#include <math.h>

#include "ggml-backend-impl.h"
#include "ops/draft.h"
#include "ops/tuning.h"

#define MAX_TENSORS 256
#define MAX_DISPATCHES 65536

ggml_backend_reg_t ggml_backend_init(void);

static int forced_candidate;
static const char *dispatched[MAX_DISPATCHES];
static size_t dispatch_count;
static bool has_matrices;
static uint64_t random_state;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_planner_emit(struct planner *planner, const struct dispatch *dispatch);

void __wrap_planner_emit(struct planner *planner, const struct dispatch *dispatch) {
    if (planner->keeps_steps) {
        assert_true(dispatch_count < MAX_DISPATCHES);
        dispatched[dispatch_count++] = dispatch->kernel.shader->name;
        has_matrices = planner_traits(planner)->tier == GPU_TIER_COOPMAT;
    }
    __real_planner_emit(planner, dispatch);
}

int __wrap_planner_choose(struct planner *planner, const struct tuning_question *question) {
    (void)planner;
    return strncmp(question->key, "delta", strlen("delta")) == 0 ? forced_candidate : question->unmeasured;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

void rig_force(int candidate) {
    forced_candidate = candidate;
}

bool rig_has_matrices(void) {
    return has_matrices;
}

int rig_dispatches(const char *shader) {
    int count = 0;
    for (size_t i = 0; i < dispatch_count; i++) {
        count += !shader || strcmp(dispatched[i], shader) == 0;
    }
    return count;
}

void rig_forget_dispatches(void) {
    dispatch_count = 0;
}

ggml_backend_dev_t rig_device(void) {
    ggml_backend_reg_t registry = ggml_backend_init();
    assert_true(registry && ggml_backend_reg_dev_count(registry) > 0);
    return ggml_backend_reg_dev_get(registry, 0);
}

struct rig rig_open(void) {
    struct ggml_context *context = ggml_init((struct ggml_init_params){
        .mem_size = MAX_TENSORS * ggml_tensor_overhead() + ggml_graph_overhead(), .no_alloc = true});
    return (struct rig){context, ggml_new_graph(context), ggml_backend_dev_init(rig_device(), NULL)};
}

void rig_allocate(struct rig *rig) {
    rig->buffer = ggml_backend_alloc_ctx_tensors(rig->context, rig->backend);
    assert_non_null(rig->buffer);
    ggml_backend_buffer_clear(rig->buffer, 0xff);
}

void rig_run(struct rig *rig) {
    rig_forget_dispatches();
    assert_int_equal(ggml_backend_graph_compute(rig->backend, rig->graph), GGML_STATUS_SUCCESS);
}

void rig_close(struct rig *rig) {
    ggml_backend_free(rig->backend);
    ggml_backend_buffer_free(rig->buffer);
    ggml_free(rig->context);
}

static size_t element_offset(const struct ggml_tensor *tensor, size_t index) {
    size_t offset = 0;
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        offset += index % (size_t)tensor->ne[dim] * tensor->nb[dim];
        index /= (size_t)tensor->ne[dim];
    }
    return offset;
}

static char *read_span(const struct ggml_tensor *tensor) {
    char *span = malloc(ggml_nbytes(tensor));
    ggml_backend_tensor_get(tensor, span, 0, ggml_nbytes(tensor));
    return span;
}

void rig_write(struct ggml_tensor *tensor, const void *values) {
    char *span = read_span(tensor);
    for (size_t i = 0; i < (size_t)ggml_nelements(tensor); i++) {
        memcpy(span + element_offset(tensor, i), (const float *)values + i, sizeof(float));
    }
    ggml_backend_tensor_set(tensor, span, 0, ggml_nbytes(tensor));
    free(span);
}

float *rig_read(const struct ggml_tensor *tensor) {
    char *span = read_span(tensor);
    float *values = malloc(sizeof(float) * (size_t)ggml_nelements(tensor));
    for (size_t i = 0; i < (size_t)ggml_nelements(tensor); i++) {
        memcpy(values + i, span + element_offset(tensor, i), sizeof(float));
    }
    free(span);
    return values;
}

void seed_random(uint64_t seed) {
    random_state = seed;
}

static uint64_t random_bits(void) {
    return hash_mix(hash_mix(1, ++random_state), 2) >> 40;
}

float random_between(float low, float high) {
    return low + (high - low) * ldexpf((float)random_bits(), -24);
}

int64_t random_below(int64_t limit) {
    return (int64_t)random_bits() % limit;
}

float *random_floats(size_t count, float low, float high) {
    float *values = malloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++) {
        values[i] = random_between(low, high);
    }
    return values;
}

double relative_squared_error(const float *values, const double *reference, size_t count) {
    double error = 0;
    double energy = 0;
    for (size_t i = 0; i < count; i++) {
        error += (values[i] - reference[i]) * (values[i] - reference[i]);
        energy += reference[i] * reference[i];
    }
    return !isfinite(error) ? INFINITY : error == 0 ? 0 : error / energy;
}
