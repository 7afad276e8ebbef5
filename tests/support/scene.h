// A scene is a seeded case (cases/case.h) with memory on one backend. Tests build the same scene on Scoria
// and on the CPU and compare the outputs. All memory that is not an input starts out as NaN.
#pragma once

#include "base/random.h"
#include "cases/case.h"
#include "ggml-alloc.h"
#include "support/backends.h"

struct shape {
    int64_t ne[GGML_MAX_DIMS]; // a 0 counts as 1
};
#define SHAPE(...) ((struct shape){{__VA_ARGS__}})

enum allocation {
    ALLOCATE_APART,     // every tensor has bytes of its own
    ALLOCATE_REUSING,   // by ggml's allocator, which works in place and reuses what is dead
    ALLOCATE_SCHEDULED, // the same through ggml's scheduler, which first lets the backend extend lifetimes
};

struct scene;
// Must make the same random choices on every backend, so draw them from scene->random.
typedef void scene_builder(struct scene *scene);

struct recipe {
    scene_builder *build;
    const void *parameters; // the builder's
    uint64_t seed;
    enum allocation allocation; // on Scoria; the CPU always keeps tensors apart
};

struct scene {
    struct seeded_case seeded; // builders may give it inputs with CASE_INPUT
    const void *parameters;
    uint64_t random;

    // Short names for the case's own.
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    struct case_input *inputs;
    uint64_t seed;

    ggml_backend_t backend;
    ggml_backend_buffer_t buffer;
    ggml_gallocr_t allocator;
    ggml_backend_sched_t scheduler;
    struct ggml_tensor *outputs[CASE_MAX_INPUTS]; // the storage behind each of the case's
    int output_count;
};

// For builders. Inputs are uniform in [-1, 1].
struct ggml_tensor *scene_input(struct scene *scene, enum ggml_type type, struct shape shape);
// A view at a random offset and with random strides into a larger tensor, which is NaN everywhere else.
struct ggml_tensor *scene_view(struct scene *scene, enum ggml_type type, struct shape shape,
                               enum case_layout layout);
// The same for an operand that is only read. The CPU gets a contiguous copy, since it ignores some strides.
struct ggml_tensor *scene_operand(struct scene *scene, enum ggml_type type, struct shape shape,
                                  enum case_layout layout);

// These change what the latest input holds. Integers include both ends.
void scene_set_range(struct scene *scene, float least, float most);
// Each row holds different integers from 0 to count - 1.
void scene_set_distinct(struct scene *scene, int64_t count);
// One value for each element; NULL changes nothing. The array must outlive the scene.
void scene_set_values(struct scene *scene, const float *values);

// Adds the tensor to the graph and to what is compared. For a view, that is all of the tensor behind it.
void scene_output(struct scene *scene, struct ggml_tensor *tensor);

// Builds and allocates the scene, and fills its inputs. The graph ends in one more node, an idle view.
struct scene *scene_create(const struct recipe *recipe, ggml_backend_t backend);
void scene_destroy(struct scene *scene);
// Starts again with other input contents, in the same memory.
void scene_fill(struct scene *scene, uint64_t seed);
void scene_compute(struct scene *scene);
