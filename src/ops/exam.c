#include "ops/exam.h"

#include <math.h>

#include "base/random.h"
#include "cases/compare.h"
#include "cases/fill.h"
#include "cases/float64.h"

// Drawing a block of weights takes many tries, so all after these are copies.
#define DRAWN_BLOCKS 61
// One wrong value hardly moves the mean error of many, so each has a bound too: this many times that on the
// mean.
#define SINGLE_VALUE_ALLOWANCE 200

struct sample {
    struct ggml_tensor node, sources[SELF_TEST_SOURCES];
};

// Gives the sample's tensors addresses in scratch, and emits its node.
static void draft_sample(struct planner *planner, const struct self_test *test, struct sample *sample) {
    sample->node = planner_stand_in(planner, GGML_TYPE_F32, test->result.ne);
    sample->node.op = test->op;
    sample->node.op_params[0] = test->first_word.integer;
    for (int slot = 0; slot < SELF_TEST_SOURCES; slot++) {
        const struct self_test_operand *operand = &test->sources[slot];
        if (operand->ne[0]) {
            sample->sources[slot] = planner_stand_in(planner, operand->type, operand->ne);
            sample->node.src[slot] = &sample->sources[slot];
        }
    }
    test->emit(planner, &(struct node){.tensor = &sample->node}, test->context);
}

static void draw_block(const struct ggml_tensor *tensor, const struct self_test_operand *operand,
                       int64_t index, uint64_t *random) {
    char *block = (char *)tensor->data + index * tensor->nb[0];
    if (tensor->type == GGML_TYPE_I32) {
        const int64_t value = operand->step * (index % tensor->ne[0]) + index / tensor->ne[0];
        memcpy(block, &(int32_t){(int32_t)(value % operand->modulus)}, sizeof(int32_t));
    } else if (tensor->type == GGML_TYPE_F32) {
        const bool has_range = operand->least != operand->most;
        const float value =
            random_float(random, has_range ? operand->least : -1, has_range ? operand->most : 1);
        memcpy(block, &value, sizeof value);
    } else if (operand->masking_step) {
        const float value = (index + 1) % operand->masking_step ? random_float(random, -1, 1) : -INFINITY;
        memcpy(block, &(ggml_fp16_t){ggml_fp32_to_fp16(value)}, sizeof(ggml_fp16_t));
    } else if (index < DRAWN_BLOCKS) {
        blocks_draw(tensor->type, ggml_blck_size(tensor->type), 0.25F, 1, random, block);
    } else {
        memcpy(block, (char *)tensor->data + random_next(random) % DRAWN_BLOCKS * tensor->nb[0],
               tensor->nb[0]);
    }
}

static struct gpu_span span_of(const struct exam *exam, const struct ggml_tensor *tensor) {
    return (struct gpu_span){exam->memory, tensor_address(tensor) - gpu_buffer_range(exam->memory).address};
}

// Fills the device's operands, and moves the sample to the host for the reference.
static bool work_out_answer(struct exam *exam, const struct self_test *test, struct sample *sample,
                            struct error *error) {
    struct ggml_tensor *node = &sample->node;
    exam->result = span_of(exam, node);
    exam->value_count = (size_t)ggml_nelements(node);
    exam->tolerance = compare_tolerance(node);
    gpu_fill((struct gpu_span){exam->memory, 0}, 0, gpu_buffer_range(exam->memory).bytes);
    gpu_fill(exam->result, 0xff, ggml_nbytes(node));

    node->data = exam->expected = malloc(2 * ggml_nbytes(node));
    void *copies[SELF_TEST_SOURCES] = {0};
    bool ok = exam->expected != NULL;
    uint64_t random = 1;
    for (int slot = 0; ok && slot < SELF_TEST_SOURCES; slot++) {
        struct ggml_tensor *source = node->src[slot];
        if (!source) {
            continue;
        }
        const struct gpu_span target = span_of(exam, source);
        source->data = copies[slot] = malloc(ggml_nbytes(source));
        ok = source->data != NULL;
        const int64_t blocks = ok ? ggml_nelements(source) / ggml_blck_size(source->type) : 0;
        for (int64_t index = 0; index < blocks; index++) {
            draw_block(source, &test->sources[slot], index, &random);
        }
        gpu_upload(target, source->data, blocks * source->nb[0]);
    }
    if (ok && test->adjust) {
        test->adjust(node->src, test->context);
    }
    ok = ok ? float64_compute(node, error) : error_set(error, "out of host memory");
    for (int slot = 0; slot < SELF_TEST_SOURCES; slot++) {
        free(copies[slot]);
    }
    return ok;
}

static bool set_up(struct exam *exam, struct gpu_device *device, const struct self_test *test,
                   struct error *error) {
    struct sample sample;
    struct planner planner = draft_dry_planner(device);
    draft_sample(&planner, test, &sample);
    exam->memory = gpu_buffer_create(device, GPU_MEMORY_DEVICE, planner.scratch.head, error);
    if (!exam->memory) {
        return false;
    }
    planner = (struct planner){device, .keeps_steps = true, .scratch.arena = gpu_buffer_range(exam->memory)};
    draft_sample(&planner, test, &sample);
    exam->steps = planner.steps;
    exam->step_count = planner.step_count;
    for (size_t i = 0; i < exam->step_count; i++) {
        exam->steps[i].launch.after_barrier = true;
    }
    return error_is_set(&planner.reason) ? error_set(error, "%s", planner.reason.text)
                                         : work_out_answer(exam, test, &sample, error);
}

struct exam *exam_create(struct gpu_device *device, const struct self_test *test, struct error *error) {
    struct exam *exam = calloc(1, sizeof *exam);
    if (!exam) {
        error_set(error, "out of host memory");
        return NULL;
    }
    exam->kernel = test->kernel;
    if (!set_up(exam, device, test, error)) {
        exam_destroy(exam);
        return NULL;
    }
    return exam;
}

void exam_destroy(struct exam *exam) {
    gpu_buffer_destroy(exam->memory);
    free(exam->steps);
    free(exam->expected);
    free(exam);
}

bool exam_take(struct gpu_device *device, const struct exam *exam, struct error *cause) {
    float *actual = exam->expected + exam->value_count;
    if (!steps_run(device, exam->steps, exam->step_count, cause) ||
        !gpu_download(actual, exam->result, exam->value_count * sizeof *actual)) {
        return false;
    }
    double energy = 0, error = 0, worst = 0;
    for (size_t i = 0; i < exam->value_count; i++) {
        const double difference = (double)actual[i] - exam->expected[i];
        energy += (double)exam->expected[i] * exam->expected[i];
        error += difference * difference;
        worst = fmax(worst, difference * difference);
    }
    const double allowed = exam->tolerance * energy;
    return (error <= allowed && worst <= SINGLE_VALUE_ALLOWANCE * allowed / (double)exam->value_count) ||
           error_set(cause, "its result is wrong (NMSE %.3g; the worst value is off by %.3g)", error / energy,
                     sqrt(worst));
}
