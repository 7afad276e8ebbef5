#include "drivers/pipelines.h"

#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ggml-alloc.h"
#include "gpu/api.h"
#include "ops/table.h"
#include "select/tuning_cache.h"
#include "support/test.h"
#include "support/variants.h"

#define MAX_KERNELS 8192

static const struct known_gpu *gpu;
static struct {
    struct gpu_launch launch;
    size_t latest_graph;
} kernels[MAX_KERNELS];
static size_t kernel_count, reported_count, failure_count, graph_count;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
void __real_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device);
struct gpu_program *__real_gpu_program_create(struct gpu_device *device, const struct gpu_launch *launches,
                                              size_t count, bool timed, struct error *error);

// Returns the child's status.
static int compile_in_child(struct gpu_device *device, const struct gpu_launch *launch) {
    (void)fflush(NULL);
    const pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        // cmocka's handlers would carry on with the next test.
        const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGABRT};
        for (size_t i = 0; i < COUNT_OF(crashes); i++) {
            (void)signal(crashes[i], SIG_DFL);
        }
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        struct error error = {0};
        if (!__real_gpu_program_create(device, launch, 1, false, &error)) {
            (void)fprintf(stderr, "%s\n", error.text);
            _exit(EXIT_FAILURE);
        }
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return status;
}

static void compile(struct gpu_device *device, const struct gpu_launch *launch) {
    const struct gpu_kernel *kernel = &launch->kernel;
    const int status = compile_in_child(device, launch);
    if (status != 0) {
        failure_count++;
        printf("%s: %s with %u threads and constants",
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "Not compiled", kernel->shader->name,
               kernel->threads);
        for (size_t id = 0; id < GPU_MAX_CONSTANTS; id++) {
            printf(" %u", kernel->constants[id]);
        }
        printf("\n");
    }
}

// The program that Scoria gets is empty.
struct gpu_program *__wrap_gpu_program_create(struct gpu_device *device, const struct gpu_launch *launches,
                                              size_t count, bool timed, struct error *error) {
    for (const struct gpu_launch *launch = launches; launch < launches + count; launch++) {
        size_t index = 0;
        while (index < kernel_count && !gpu_kernels_equal(&kernels[index].launch.kernel, &launch->kernel)) {
            index++;
        }
        if (index == kernel_count) {
            assert_true(kernel_count < MAX_KERNELS);
            kernels[kernel_count++].launch = *launch;
            compile(device, launch);
        }
        kernels[index].latest_graph = graph_count;
    }
    return __real_gpu_program_create(device, launches, 0, timed, error);
}

// The rest give the answers that need a GPU to execute something: completion markers, self-tests and the
// layout probe.

static VkResult event_is_set(VkDevice device, VkEvent event) {
    (void)device, (void)event;
    return VK_EVENT_SET;
}

// Otherwise every wait would poll in vain.
static VkResult timeline_is_ahead(VkDevice device, VkSemaphore timeline, uint64_t *value) {
    (void)device, (void)timeline;
    *value = UINT64_MAX;
    return VK_SUCCESS;
}

void __wrap_api_load_device(struct device_api *api, PFN_vkGetDeviceProcAddr lookup, VkDevice device) {
    __real_api_load_device(api, lookup, device);
    api->GetEventStatus = event_is_set;
    api->GetSemaphoreCounterValue = timeline_is_ahead;
}

bool __wrap_tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]) {
    (void)caps;
    assert_non_null(strstr(key, "self-test:"));
    memcpy(value, "passed", sizeof "passed");
    return true;
}

bool __wrap_tile_layout_find(struct gpu_device *device, struct gpu_tile_layout *layout, struct error *error) {
    (void)device, (void)error;
    *layout = gpu->layout;
    return true;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

void pipelines_start(const struct known_gpu *expected) {
    gpu = expected;
    setenv("SCORIA_TUNING", "off", 1);
    const struct gpu_caps *caps = gpu_device_caps(scoria_gpu());
    printf("%s, %s\n", caps->name, caps->driver);
    assert_non_null(strstr(caps->name, gpu->device_name));
    assert_int_equal(caps->tier == GPU_TIER_COOPMAT, gpu->has_matrices);
}

struct ggml_context *pipelines_context(void) {
    const size_t bytes = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead();
    struct ggml_context *context = ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true});
    assert_non_null(context);
    return context;
}

static void compute_forcing(struct ggml_cgraph *graph, const char *variant) {
    ggml_backend_t backend = backend_forcing(variant);
    assert_int_equal(ggml_backend_graph_compute(backend, graph), GGML_STATUS_SUCCESS);
    ggml_backend_free(backend);
}

void pipelines_compile(struct ggml_context *context, struct ggml_tensor *result, const char *prefix) {
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_build_forward_expand(graph, result);
    for (int i = 0; i < ggml_graph_n_nodes(graph); i++) {
        assert_true(ggml_backend_supports_op(scoria_backend(), ggml_graph_node(graph, i)));
    }
    ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors(context, scoria_backend());
    assert_non_null(buffer);
    graph_count++;
    compute_forcing(graph, "");
    for (const struct family *const *family = table_families; prefix && *family; family++) {
        for (size_t i = 0; i < (*family)->variant_count; i++) {
            const char *name = (*family)->variants[i].name;
            if (strncmp(name, prefix, strlen(prefix)) == 0) {
                compute_forcing(graph, name);
            }
        }
    }
    assert_true(pipelines_count("") > 0);
    ggml_backend_buffer_free(buffer);
    ggml_free(context);
}

size_t pipelines_compile_at_each_subgroup_size(void) {
    struct gpu_launch launch = kernels[kernel_count - 1].launch;
    size_t count = 0;
    for (uint32_t size = 4; size <= launch.kernel.threads; size *= 2) {
        launch.kernel.subgroup_size = size;
        if (gpu_kernel_fits(gpu_device_caps(scoria_gpu()), &launch.kernel)) {
            gpu_program_destroy(
                __wrap_gpu_program_create(scoria_gpu(), &launch, 1, false, &(struct error){0}));
            count++;
        }
    }
    return count;
}

size_t pipelines_count(const char *prefix) {
    size_t count = 0;
    for (size_t i = 0; i < kernel_count; i++) {
        count += kernels[i].latest_graph == graph_count &&
                 strncmp(kernels[i].launch.kernel.shader->name, prefix, strlen(prefix)) == 0;
    }
    return count;
}

size_t pipelines_report(void) {
    const size_t failures = failure_count;
    printf("%zu of %zu pipelines compiled\n", kernel_count - reported_count - failures,
           kernel_count - reported_count);
    reported_count = kernel_count;
    failure_count = 0;
    return failures;
}
