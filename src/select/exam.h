// One self-test, made ready on the device.
#pragma once

#include "ops/draft.h"
#include "select/self_test.h"

struct exam {
    struct gpu_kernel kernel;
    struct gpu_buffer *memory; // operands, the result and scratch
    struct step *steps;
    size_t step_count;
    struct gpu_span result;
    float *expected; // and then room for as many actual values
    size_t value_count;
    double tolerance; // of the NMSE
    struct exam *next;
};

struct exam *exam_create(struct gpu_device *device, const struct self_test *test, struct error *error);
void exam_destroy(struct exam *exam);

// False, with the cause, unless the kernel compiles, runs and is right.
bool exam_take(struct gpu_device *device, const struct exam *exam, struct error *cause);
