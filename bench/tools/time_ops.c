// Times single ops on one device. It answers each line of its input with a line of JSON, so that one process
// serves many cases while the driver takes turns between backends.
//
//   device           the device's description
//   parse SPEC       builds a case's graph; gives its bytes, operations and tolerance
//   load SPEC        the same, and uploads its inputs if the backend accepts it
//   run              runs the case once, which compiles its kernels
//   save PATH        writes the result as f32
//   busy SECONDS     runs the case again and again for that long
//   time SECONDS     times the case for about that long; gives the seconds for one op in each sample
#include "cases.h"
#include "host.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 5, SLOW_CASE_SAMPLES = 3 };

struct timer {
    ggml_backend_t backend;
    ggml_backend_t cpu;
    double working_set_bytes;
    struct trial trial;
};

static ggml_backend_t open_backend(ggml_backend_dev_t device) {
    ggml_backend_t backend = device ? ggml_backend_dev_init(device, NULL) : NULL;
    if (!backend) {
        fail("cannot start the backend");
    }
    union {
        void *address;
        ggml_backend_set_n_threads_t call;
    } set_threads = {ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device),
                                                       "ggml_backend_set_n_threads")};
    if (set_threads.address) {
        set_threads.call(backend, host_thread_count());
    }
    return backend;
}

static void build_case(struct timer *timer, const char *text) {
    struct trial *trial = &timer->trial;
    trial_unload(trial);
    trial->spec = spec_parse(text);
    const struct op_case *op = case_find(trial->spec.op);
    trial_build(trial, op->build, timer->working_set_bytes);
    printf("\"bytes\": %.0f, \"flops\": %.0f, \"tolerance\": %g, \"repetitions\": %d", trial->bytes,
           trial->flops, op->tolerance, trial->repetitions);
}

static void time_case(struct trial *trial, double seconds) {
    double graph_seconds = fmax(trial_run(trial, 1) * trial->repetitions, 1e-6);
    int samples = graph_seconds * SAMPLES > seconds ? SLOW_CASE_SAMPLES : SAMPLES;
    int runs = (int)fmax(round(seconds / SAMPLES / graph_seconds), 1);
    printf("\"seconds\": [");
    for (int i = 0; i < samples; i++) {
        printf("%s%.6g", i ? ", " : "", trial_run(trial, runs));
    }
    printf("]");
}

static void keep_busy(struct trial *trial, double seconds) {
    int64_t end_us = ggml_time_us() + (int64_t)(seconds * 1e6);
    while (ggml_time_us() < end_us) {
        trial_run(trial, 1);
    }
}

// Prints the members of the reply's object.
static void obey(struct timer *timer, const char *command, const char *argument) {
    if (strcmp(command, "device") == 0) {
        printf("\"device\": \"%s\"", ggml_backend_dev_description(ggml_backend_get_device(timer->backend)));
    } else if (strcmp(command, "parse") == 0) {
        build_case(timer, argument);
    } else if (strcmp(command, "load") == 0) {
        build_case(timer, argument);
        printf(", \"accepted\": %s",
               trial_load(&timer->trial, timer->backend, timer->cpu) ? "true" : "false");
    } else if (!timer->trial.scheduler) {
        fail("%s: no accepted case is loaded", command);
    } else if (strcmp(command, "run") == 0) {
        trial_run(&timer->trial, 1);
    } else if (strcmp(command, "save") == 0) {
        trial_save_result(&timer->trial, argument);
    } else if (strcmp(command, "busy") == 0) {
        keep_busy(&timer->trial, strtod(argument, NULL));
    } else if (strcmp(command, "time") == 0) {
        time_case(&timer->trial, strtod(argument, NULL));
    } else {
        fail("unknown command %s", command);
    }
}

int main(int argc, char **argv) {
    if (argc != 5) {
        fail("usage: time-ops HOST_FOLDER DEVICE WORKING_SET_BYTES SCRATCH_FOLDER");
    }
    ggml_time_init();
    ggml_backend_dev_t device = host_open_device(argv[1], argv[2]);
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    static struct timer timer;
    timer.cpu = open_backend(cpu);
    timer.backend = device == cpu ? timer.cpu : open_backend(device);
    timer.working_set_bytes = strtod(argv[3], NULL);
    fill_pool_folder = argv[4];

    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *argument = line + strcspn(line, " ");
        if (*argument) {
            *argument++ = '\0';
        }
        printf("{");
        obey(&timer, line, argument);
        printf("}\n");
        fflush(stdout);
    }

    trial_unload(&timer.trial);
    if (timer.backend != timer.cpu) {
        ggml_backend_free(timer.backend);
    }
    ggml_backend_free(timer.cpu);
    return EXIT_SUCCESS;
}
