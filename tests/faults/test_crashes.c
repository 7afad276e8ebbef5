// A driver whose compiler ends the process. Each start is a child process, and a test's starts share a cache.
#include <ftw.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "faults/bad_driver.h"
#include "shaders.h"
#include "support/compare.h"
#include "support/rig.h"

#define TOLERANCE 0.05 // the CPU sums attention in f16
#define SIGNALLED(number) (128 + (number))
enum { USED_THE_KERNEL = 10, AVOIDED_THE_KERNEL, ENDED_BY_DRIVER, ENDED_BY_HANDLER };

static char cache[] = "/tmp/scoria-crashes-XXXXXX";
static void (*programs_handler)(int) = SIG_DFL;

static void build_attention(struct scene *scene) {
    struct ggml_tensor *queries = scene_input(scene, GGML_TYPE_F32, SHAPE(32, 1, 2));
    struct ggml_tensor *cells = scene_input(scene, GGML_TYPE_F16, SHAPE(32, 32));
    scene_output(scene, ggml_flash_attn_ext(scene->context, queries, cells, cells, NULL, 0.25F, 0, 0));
}

static void build_norm(struct scene *scene) {
    scene_output(scene,
                 ggml_rms_norm(scene->context, scene_input(scene, GGML_TYPE_F32, SHAPE(32, 2)), 1e-6F));
}

struct victim {
    const struct gpu_shader *shader;
    scene_builder *build;
};

static const struct victim attention = {&shader_attention_short, build_attention};

static int run_graph(struct victim victim, void (*crash)(void)) {
    struct rig rig;
    cpu_backend();
    rig_open(&rig);
    log_start();
    bad_driver = (struct bad_driver){COMPILER_CRASHES, {crash ? victim.shader : NULL}, crash};
    const struct recipe recipe = {victim.build};
    struct scene *scene = scene_create(&recipe, rig.backend);
    scene_compute(scene);
    assert_scene_matches_cpu(scene, &recipe, TOLERANCE);
    if (!strstr(logged(), "crashed the driver's compiler")) {
        return USED_THE_KERNEL;
    }
    assert_logged(victim.shader->name);
    return AVOIDED_THE_KERNEL;
}

// Returns the status as a shell would. With `crash` NULL, the driver is sound.
static int start(struct victim victim, void (*crash)(void)) {
    (void)fflush(NULL);
    const pid_t child = fork();
    if (child == 0) {
        (void)signal(SIGSEGV, programs_handler);
        (void)signal(SIGINT, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        _exit(run_graph(victim, crash));
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? SIGNALLED(WTERMSIG(status)) : WEXITSTATUS(status);
}

static void fault(void) {
    *(volatile char *)shader_attention_short.name = 0; // read-only memory
}

static int descend(const volatile char *above) {
    const volatile char frame[1024] = {*above};
    return frame[0] ? descend(frame) + frame[1] : 0;
}

static void overflow_the_stack(void) {
    setrlimit(RLIMIT_STACK, &(struct rlimit){8 * MIB, 8 * MIB});
    descend("deep");
}

static void exit_at_once(void) {
    _exit(ENDED_BY_DRIVER);
}

static void be_killed(void) {
    (void)raise(SIGKILL);
}

static void be_interrupted(void) {
    (void)raise(SIGINT);
}

static void raise_a_fault(void) {
    (void)raise(SIGSEGV);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind;
    return place->level ? remove(path) : 0;
}

static int empty_the_cache(void **state) {
    (void)state;
    programs_handler = SIG_DFL;
    return nftw(cache, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void a_crash_costs_one_start(void **state) {
    const struct {
        void (*crash)(void);
        int signal;
    } crashes[] = {{fault, SIGSEGV}, {abort, SIGABRT}, {overflow_the_stack, SIGSEGV}};
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        assert_int_equal(empty_the_cache(state), 0);
        assert_int_equal(start(attention, crashes[i].crash), SIGNALLED(crashes[i].signal));
        assert_int_equal(start(attention, crashes[i].crash), AVOIDED_THE_KERNEL);
    }
    assert_int_equal(start(attention, abort), AVOIDED_THE_KERNEL);
}

static void a_kernel_with_no_substitute_gives_way_to_the_cpu(void **state) {
    (void)state;
    const struct victim norm = {&shader_norm, build_norm};
    assert_int_equal(start(norm, abort), SIGNALLED(SIGABRT));
    assert_int_equal(start(norm, abort), AVOIDED_THE_KERNEL);
}

static void an_exit_without_a_signal_costs_two(void **state) {
    (void)state;
    assert_int_equal(start(attention, exit_at_once), ENDED_BY_DRIVER);
    assert_int_equal(start(attention, exit_at_once), ENDED_BY_DRIVER);
    assert_int_equal(start(attention, exit_at_once), AVOIDED_THE_KERNEL);
    assert_int_equal(start(attention, exit_at_once), AVOIDED_THE_KERNEL);
}

static void a_kill_or_an_interrupt_is_not_the_drivers_fault(void **state) {
    (void)state;
    assert_int_equal(start(attention, be_killed), SIGNALLED(SIGKILL));
    assert_int_equal(start(attention, be_interrupted), SIGNALLED(SIGINT));
    assert_int_equal(start(attention, be_interrupted), SIGNALLED(SIGINT));
    assert_int_equal(start(attention, NULL), USED_THE_KERNEL);
}

static void end_the_program(int number) {
    (void)number;
    _exit(ENDED_BY_HANDLER);
}

static void recover(int number) {
    (void)signal(number, recover);
}

static void the_programs_own_handler_still_runs(void **state) {
    (void)state;
    programs_handler = recover;
    assert_int_equal(start(attention, raise_a_fault), USED_THE_KERNEL);
    programs_handler = end_the_program;
    assert_int_equal(start(attention, fault), ENDED_BY_HANDLER);
    assert_int_equal(start(attention, fault), AVOIDED_THE_KERNEL);
}

#define WITH_A_NEW_CACHE(test) cmocka_unit_test_teardown(test, empty_the_cache)

int main(void) {
    if (!mkdtemp(cache)) {
        return EXIT_FAILURE;
    }
    setenv("XDG_CACHE_HOME", cache, 1);
    const struct CMUnitTest tests[] = {
        WITH_A_NEW_CACHE(a_crash_costs_one_start),
        WITH_A_NEW_CACHE(a_kernel_with_no_substitute_gives_way_to_the_cpu),
        WITH_A_NEW_CACHE(an_exit_without_a_signal_costs_two),
        WITH_A_NEW_CACHE(a_kill_or_an_interrupt_is_not_the_drivers_fault),
        WITH_A_NEW_CACHE(the_programs_own_handler_still_runs),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    return failed + (rmdir(cache) != 0);
}
