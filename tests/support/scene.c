#include "support/scene.h"

#include <string.h>

#include "support/test.h"
#include "support/values.h"

#define MAX_NODES 1024

static struct ggml_tensor *add_input(struct scene *scene, struct ggml_tensor *tensor) {
    GGML_ASSERT(scene->input_count < SCENE_MAX_TENSORS);
    ggml_set_input(tensor->view_src ? tensor->view_src : tensor);
    scene->inputs[scene->input_count++] = (struct scene_input){.tensor = tensor, .least = -1, .most = 1};
    return tensor;
}

static struct shape completed(struct shape shape) {
    for (int dim = 0; dim < GGML_MAX_DIMS; dim++) {
        shape.ne[dim] += shape.ne[dim] == 0;
    }
    return shape;
}

struct ggml_tensor *scene_input(struct scene *scene, enum ggml_type type, struct shape shape) {
    return add_input(scene, ggml_new_tensor(scene->context, type, GGML_MAX_DIMS, completed(shape).ne));
}

struct ggml_tensor *scene_view(struct scene *scene, enum ggml_type type, struct shape shape,
                               enum layout layout) {
    if (layout == LAYOUT_CONTIGUOUS) {
        return scene_input(scene, type, shape);
    }
    uint64_t *random = &scene->random;
    const int first_free = layout == LAYOUT_ANY ? 0 : layout == LAYOUT_PACKED_ROWS ? 1 : GGML_MAX_DIMS;
    int order[GGML_MAX_DIMS] = {0, 1, 2, 3};
    for (int i = first_free; i < GGML_MAX_DIMS; i++) {
        const int other = (int)random_integer(random, i, GGML_MAX_DIMS - 1), dim = order[other];
        order[other] = order[i];
        order[i] = dim;
    }

    // In blocks. Half of the views keep the alignment that wide accesses need.
    const int64_t block = ggml_blck_size(type), unit = random_flag(random) ? 8 : 1;
    int64_t extent = 1;
    size_t strides[GGML_MAX_DIMS];
    shape = completed(shape);
    for (int i = 0; i < GGML_MAX_DIMS; i++) {
        const int dim = order[i];
        extent += i >= first_free || i == 1 ? unit * random_integer(random, 0, i == 0 ? 0 : 2) : 0;
        strides[dim] = extent * ggml_type_size(type);
        extent *= dim == 0 ? shape.ne[0] / block : shape.ne[dim];
    }
    const int64_t offset = unit * random_integer(random, 1, 3);
    struct ggml_tensor *whole = ggml_new_tensor_1d(scene->context, type, (offset + extent + 8) * block);
    struct ggml_tensor *view =
        ggml_view_4d(scene->context, whole, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3], strides[1],
                     strides[2], strides[3], offset * ggml_type_size(type));
    view->nb[0] = strides[0];
    return add_input(scene, view);
}

struct ggml_tensor *scene_operand(struct scene *scene, enum ggml_type type, struct shape shape,
                                  enum layout layout) {
    struct ggml_tensor *view = scene_view(scene, type, shape, layout);
    if (scene->backend != cpu_backend() || layout == LAYOUT_CONTIGUOUS) {
        return view;
    }
    scene->input_count--;
    return scene_input(scene, type, shape);
}

void scene_set_range(struct scene *scene, float least, float most) {
    scene->inputs[scene->input_count - 1].least = least;
    scene->inputs[scene->input_count - 1].most = most;
}

void scene_set_distinct(struct scene *scene, int64_t count) {
    scene_set_range(scene, 0, (float)(count - 1));
    scene->inputs[scene->input_count - 1].distinct = true;
}

void scene_set_values(struct scene *scene, const float *values) {
    scene->inputs[scene->input_count - 1].values = values;
}

void scene_output(struct scene *scene, struct ggml_tensor *tensor) {
    GGML_ASSERT(scene->output_count < SCENE_MAX_TENSORS);
    struct ggml_tensor *whole = tensor->view_src ? tensor->view_src : tensor;
    ggml_set_output(tensor);
    ggml_set_output(whole);
    ggml_build_forward_expand(scene->graph, tensor);
    scene->outputs[scene->output_count++] = whole;
}

static void allocate(struct scene *scene, enum allocation allocation) {
    if (allocation == ALLOCATE_APART) {
        scene->buffer = ggml_backend_alloc_ctx_tensors(scene->context, scene->backend);
        assert_non_null(scene->buffer);
    } else if (allocation == ALLOCATE_REUSING) {
        scene->allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(scene->backend));
        assert_true(ggml_gallocr_alloc_graph(scene->allocator, scene->graph));
    } else {
        ggml_backend_t backends[] = {scene->backend, cpu_backend()};
        scene->scheduler = ggml_backend_sched_new(backends, NULL, COUNT_OF(backends), MAX_NODES, false, true);
        for (struct ggml_tensor *tensor = ggml_get_first_tensor(scene->context); tensor;
             tensor = ggml_get_next_tensor(scene->context, tensor)) {
            ggml_backend_sched_set_tensor_backend(scene->scheduler, tensor, scene->backend);
        }
        assert_true(ggml_backend_sched_alloc_graph(scene->scheduler, scene->graph));
    }
}

struct scene *scene_create(const struct recipe *recipe, ggml_backend_t backend) {
    struct scene *scene = malloc(sizeof *scene);
    assert_non_null(scene);
    const size_t bytes =
        ggml_tensor_overhead() * 2 * MAX_NODES + ggml_graph_overhead_custom(MAX_NODES, false);
    *scene =
        (struct scene){.context = ggml_init((struct ggml_init_params){.mem_size = bytes, .no_alloc = true}),
                       .parameters = recipe->parameters,
                       .random = hash_mix(0, recipe->seed),
                       .seed = recipe->seed,
                       .backend = backend};
    scene->graph = ggml_new_graph_custom(scene->context, MAX_NODES, false);
    recipe->build(scene);
    assert_true(scene->output_count > 0);
    // The last node's sources are always written, which would keep a fusion from ending there.
    struct ggml_tensor *spare = ggml_new_tensor_1d(scene->context, GGML_TYPE_F32, 1);
    ggml_build_forward_expand(scene->graph, ggml_view_1d(scene->context, spare, 1, 0));
    allocate(scene, backend == cpu_backend() ? ALLOCATE_APART : recipe->allocation);
    scene_fill(scene, recipe->seed);
    return scene;
}

void scene_destroy(struct scene *scene) {
    ggml_backend_sched_free(scene->scheduler);
    ggml_gallocr_free(scene->allocator);
    ggml_backend_buffer_free(scene->buffer);
    ggml_free(scene->context);
    free(scene);
}

static bool holds(const float *values, int64_t count, float value) {
    for (int64_t i = 0; i < count; i++) {
        if (values[i] == value) {
            return true;
        }
    }
    return false;
}

static void fill_input(const struct scene_input *input, uint64_t random) {
    const struct ggml_tensor *tensor = input->tensor;
    const bool whole_numbers =
        input->distinct || tensor->type == GGML_TYPE_I32 || tensor->type == GGML_TYPE_I64;
    float *values = calloc(ggml_nelements(tensor) + 1, sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        const int64_t column = i % tensor->ne[0];
        do {
            values[i] = whole_numbers
                            ? (float)random_integer(&random, (int64_t)input->least, (int64_t)input->most)
                            : random_float(&random, input->least, input->most);
        } while (input->distinct && holds(values + i - column, column, values[i]));
    }
    values_write(input->tensor, input->values ? input->values : values);
    free(values);
}

void scene_fill(struct scene *scene, uint64_t seed) {
    ggml_backend_buffer_clear(scene->outputs[0]->buffer, 0xff);
    for (int i = 0; i < scene->input_count; i++) {
        if (scene->inputs[i].tensor->data) {
            fill_input(&scene->inputs[i], hash_mix(hash_mix(1, seed), i));
        }
    }
}

void scene_compute(struct scene *scene) {
    assert_int_equal(scene->scheduler ? ggml_backend_sched_graph_compute(scene->scheduler, scene->graph)
                                      : ggml_backend_graph_compute(scene->backend, scene->graph),
                     GGML_STATUS_SUCCESS);
}
