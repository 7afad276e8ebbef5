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
#include "base/json.h"
#include "cases/compare.h"
#include "op_loop.h"
#include "tool.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SAMPLES = 5, SLOW_CASE_SAMPLES = 3 };

struct timer {
    ggml_backend_t backend;
    ggml_backend_t cpu;
    double working_set_bytes;
    struct op_loop loop;
    struct json reply;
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
        set_threads.call(backend, tool_thread_count());
    }
    return backend;
}

static void build_case(struct timer *timer, const char *text) {
    struct op_loop *loop = &timer->loop;
    op_loop_unload(loop);
    op_loop_build(loop, text, timer->working_set_bytes);
    json_number(&timer->reply, "bytes", round(loop->bytes));
    json_number(&timer->reply, "flops", round(loop->op.flops));
    json_number(&timer->reply, "tolerance", compare_tolerance(loop->nodes[0]));
    json_integer(&timer->reply, "repetitions", loop->repetitions);
}

static void time_case(struct op_loop *loop, double seconds, struct json *reply) {
    double graph_seconds = fmax(op_loop_run(loop, 1) * loop->repetitions, 1e-6);
    int samples = graph_seconds * SAMPLES > seconds ? SLOW_CASE_SAMPLES : SAMPLES;
    int runs = (int)fmax(round(seconds / SAMPLES / graph_seconds), 1);
    json_open(reply, "seconds", '[');
    for (int i = 0; i < samples; i++) {
        json_number(reply, NULL, op_loop_run(loop, runs));
    }
    json_close(reply, ']');
}

static void keep_busy(struct op_loop *loop, double seconds) {
    int64_t end_us = ggml_time_us() + (int64_t)(seconds * 1e6);
    while (ggml_time_us() < end_us) {
        op_loop_run(loop, 1);
    }
}

// Prints the members of the reply's object.
static void obey(struct timer *timer, const char *command, const char *argument) {
    if (strcmp(command, "device") == 0) {
        json_string(&timer->reply, "device",
                    ggml_backend_dev_description(ggml_backend_get_device(timer->backend)));
    } else if (strcmp(command, "parse") == 0) {
        build_case(timer, argument);
    } else if (strcmp(command, "load") == 0) {
        build_case(timer, argument);
        json_bool(&timer->reply, "accepted", op_loop_load(&timer->loop, timer->backend, timer->cpu));
    } else if (!timer->loop.scheduler) {
        fail("%s: no accepted case is loaded", command);
    } else if (strcmp(command, "run") == 0) {
        op_loop_run(&timer->loop, 1);
    } else if (strcmp(command, "save") == 0) {
        op_loop_save_result(&timer->loop, argument);
    } else if (strcmp(command, "busy") == 0) {
        keep_busy(&timer->loop, strtod(argument, NULL));
    } else if (strcmp(command, "time") == 0) {
        time_case(&timer->loop, strtod(argument, NULL), &timer->reply);
    } else {
        fail("unknown command %s", command);
    }
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fail("usage: time-ops LLAMA_FOLDER DEVICE WORKING_SET_BYTES");
    }
    ggml_time_init();
    ggml_backend_dev_t device = tool_open_device(argv[1], argv[2]);
    ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    static struct timer timer;
    timer.cpu = open_backend(cpu);
    timer.backend = device == cpu ? timer.cpu : open_backend(device);
    timer.working_set_bytes = strtod(argv[3], NULL);

    char line[4096];
    while (fgets(line, sizeof line, stdin)) {
        line[strcspn(line, "\n")] = '\0';
        char *argument = line + strcspn(line, " ");
        if (*argument) {
            *argument++ = '\0';
        }
        timer.reply = (struct json){stdout};
        json_open(&timer.reply, NULL, '{');
        obey(&timer, line, argument);
        json_close(&timer.reply, '}');
        putchar('\n');
        fflush(stdout);
    }

    op_loop_unload(&timer.loop);
    if (timer.backend != timer.cpu) {
        ggml_backend_free(timer.backend);
    }
    ggml_backend_free(timer.cpu);
    return EXIT_SUCCESS;
}
