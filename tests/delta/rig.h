// The backend inside the test program, with its choices forced and its dispatches counted.
#pragma once

#include <cmocka.h>

#include "base/support.h"
#include "ggml-backend.h"

// Every later plan takes this candidate for every measured choice.
void rig_force(int candidate);

ggml_backend_dev_t rig_device(void);
// Whether the last plan was made for the cooperative-matrix tier.
bool rig_has_matrices(void);

// The dispatches that plans have been given since the last call to rig_forget_dispatches; NULL counts all.
int rig_dispatches(const char *shader);
void rig_forget_dispatches(void);

// One graph on a backend of its own, so that no plan is reused.
struct rig {
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    ggml_backend_t backend;
    ggml_backend_buffer_t buffer;
};

struct rig rig_open(void);
// Gives every tensor memory of its own, filled with NaN.
void rig_allocate(struct rig *rig);
void rig_run(struct rig *rig);
void rig_close(struct rig *rig);

// These take packed arrays, whatever the tensor's strides.
void rig_write(struct ggml_tensor *tensor, const void *values);
float *rig_read(const struct ggml_tensor *tensor);

void seed_random(uint64_t seed);
float random_between(float low, float high);
int64_t random_below(int64_t limit);
float *random_floats(size_t count, float low, float high);

// The squared error over the squared reference; infinite if a value is not finite.
double relative_squared_error(const float *values, const double *reference, size_t count);
