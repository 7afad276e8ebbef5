#include "runtime/self_test.h"

#include "cases/case.h"
#include "cases/node_case.h"
#include "compile/excerpt.h"
#include "select/selector.h"

// A word of op_params below this may name a mode. Any other is a size or a float, and all those count as one.
#define MODE_WORDS 4

// Whatever a kernel might branch on in its arguments: the ops, which sources and parameters they have, and
// whether there are several rows.
static uint64_t modes_of(const struct plan *plan, const struct group *group) {
    uint64_t hash = value_rows(group->root->result) > 1;
    for (int i = 0; i < group->member_count; i++) {
        const struct node *node = plan->members[group->first_member + i].node;
        uint64_t words = 0, sources = node->op;
        for (int word = 0; word < NODE_WORDS; word++) {
            words = words * (MODE_WORDS + 1) + min_u64((uint32_t)node->words[word], MODE_WORDS);
        }
        for (int slot = 0; slot < NODE_SOURCES; slot++) {
            sources = 2 * sources + (node->sources[slot] != NULL);
        }
        hash = hash_mix(hash_mix(hash, words), sources);
    }
    return hash;
}

struct group_test {
    struct target target; // without a selector
    struct excerpt excerpt;
    struct kernel_set kernels;
    struct code code;
    struct gpu_buffer *memory;
    struct gpu_program *program;
    struct node_case host;
    ggml_backend_t cpu; // NULL unless a reference needs it
};

static void group_test_finish(struct group_test *test) {
    ggml_backend_free(test->cpu);
    free(test->host.before);
    gpu_program_destroy(test->program);
    gpu_buffer_destroy(test->memory);
    code_finish(&test->code);
    excerpt_finish(&test->excerpt);
}

// Returns the bytes of the storages and of the temporaries after them, or 0 on failure.
static uint64_t emit_at(struct group_test *test, uint64_t address, struct error *error) {
    const uint64_t storage_bytes = excerpt_place(&test->excerpt, address);
    test->host.memory = (struct range){address, storage_bytes};
    test->code.dispatch_count = test->code.temporaries_taken = 0;
    code_place_temporaries(&test->code, address + storage_bytes);
    struct builder builder = {&test->target, &test->code};
    if (!excerpt_lower(&test->excerpt, &builder)) {
        return error_set(error, "%s", builder.reason.text);
    }
    return storage_bytes + builder.scratch_bytes;
}

static bool record(struct group_test *test, struct error *error) {
    if (!emit_at(test, gpu_buffer_range(test->memory).address, error)) {
        return false;
    }
    test->program = code_record(&test->code, test->target.device, error);
    return test->program && (node_case_allocate(&test->host) || error_set(error, "out of host memory"));
}

static bool run_once(struct group_test *test, uint64_t seed, struct error *fault, struct error *error) {
    const struct excerpt *excerpt = &test->excerpt;
    const struct gpu_span memory = {test->memory, 0};
    struct node_case *host = &test->host;
    if (!node_case_fill(host, excerpt->members, excerpt->member_count, seed)) {
        return error_set(error, "out of host memory");
    }
    gpu_upload(memory, host->before, host->memory.bytes);
    bool ok =
        gpu_program_run(test->program, error) &&
        (gpu_download(host->actual, memory, host->memory.bytes) || gpu_check(test->target.device, error));
    *fault = (struct error){0};
    for (const struct node *node = excerpt->members; ok && node < excerpt->members + excerpt->member_count;
         node++) {
        ok = node_case_compute(host, node, excerpt_writes(excerpt, node), test->cpu, fault, error);
    }
    return ok;
}

// Sets `obstacle` if no test can be made, which is no failure.
static bool prepare(struct group_test *test, const struct gpu_kernel *kernel, struct error *obstacle,
                    struct error *error) {
    struct excerpt *excerpt = &test->excerpt;
    if (!excerpt_list_kernels(excerpt, &test->target, &test->kernels) ||
        !kernel_set_holds(&test->kernels, kernel)) {
        return !error_set(obstacle, "its nodes do not give it by themselves");
    }
    for (int i = 0; i < excerpt->member_count && !test->cpu; i++) {
        if (node_case_needs_cpu(&excerpt->members[i])) {
            test->cpu = cpu_open(1, obstacle);
        }
    }
    if (error_is_set(obstacle)) {
        return true;
    }
    const uint64_t bytes = excerpt_shrink(excerpt, &test->target, &test->kernels)
                               ? emit_at(test, window_address(0), error)
                               : error_set(error, "out of host memory");
    struct error *no_room = bytes > SELF_TEST_ROOM_BYTES ? obstacle : error;
    test->memory = bytes ? gpu_buffer_create(test->target.device, GPU_MEMORY_DEVICE, bytes, no_room) : NULL;
    return test->memory ? record(test, error) : error_is_set(obstacle);
}

static bool test_step(const struct target *target, const struct plan *plan, const struct step *step,
                      struct error *error) {
    const struct gpu_kernel *kernel = &step_dispatch(plan, step)->launch.kernel;
    const uint64_t modes = modes_of(plan, step->group);
    if (!selector_has_cleared(target->selector, kernel, modes) &&
        !selector_recall(target->selector, kernel, modes, error)) {
        return false;
    }
    if (selector_has_cleared(target->selector, kernel, modes)) {
        return true;
    }
    struct group_test test = {*target};
    test.target.selector = NULL;
    struct error obstacle = {0}, fault = {0}, cause = {0};
    bool ok = (excerpt_init(&test.excerpt, plan, step->group) || error_set(&cause, "out of host memory")) &&
              prepare(&test, kernel, &obstacle, &cause);
    for (int seed = 0; ok && test.program && seed < SELF_TEST_SEEDS && (seed == 0 || error_is_set(&fault));
         seed++) {
        ok = run_once(&test, seed, &fault, &cause);
    }
    ok = ok && (test.program ? selector_conclude(target->selector, &test.kernels, modes, &fault, &cause)
                             : selector_waive(target->selector, kernel, modes, obstacle.text, &cause));
    group_test_finish(&test);
    return ok || error_set(error, "kernel %s cannot be self-tested: %s", kernel->shader->name, cause.text);
}

bool self_test_plan(const struct target *target, const struct plan *plan, struct error *error) {
    size_t first = 0;
    while (first < plan->step_count &&
           selector_has_cleared(target->selector, &step_dispatch(plan, &plan->steps[first])->launch.kernel,
                                modes_of(plan, plan->steps[first].group))) {
        first++;
    }
    const size_t count = plan->step_count - first;
    struct gpu_launch *launches = count ? malloc(count * sizeof *launches) : NULL;
    if (!launches) {
        return !count || error_set(error, "out of host memory");
    }
    for (size_t i = 0; i < count; i++) {
        launches[i] = step_dispatch(plan, &plan->steps[first + i])->launch;
    }
    const bool are_compiled =
        gpu_compile(target->device, launches, count, &(struct error){0}) == GPU_COMPILED;
    bool ok = true;
    for (size_t i = 0; ok && !are_compiled && i < count; i++) {
        ok = selector_compile(target->selector, &launches[i], error);
    }
    free(launches);
    for (size_t i = first; ok && i < plan->step_count && denylist_now() == target->denylist; i++) {
        ok = test_step(target, plan, &plan->steps[i], error);
    }
    return ok;
}
