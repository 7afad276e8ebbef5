#include "support/scene.h"

#include "support/test.h"

struct ggml_tensor *scene_view(struct scene *scene, enum ggml_type type, struct shape shape,
                               enum case_layout layout) {
    const int64_t *ne = shape.ne;
    return CASE_INPUT(&scene->seeded, {ne[0], ne[1], ne[2], ne[3]}, type, layout, -1, 1);
}

struct ggml_tensor *scene_input(struct scene *scene, enum ggml_type type, struct shape shape) {
    return scene_view(scene, type, shape, LAYOUT_CONTIGUOUS);
}

struct ggml_tensor *scene_operand(struct scene *scene, enum ggml_type type, struct shape shape,
                                  enum case_layout layout) {
    return scene_view(scene, type, shape, scene->backend == cpu_backend() ? LAYOUT_CONTIGUOUS : layout);
}

static struct contents *latest_contents(struct scene *scene) {
    return &scene->inputs[scene->seeded.input_count - 1].contents;
}

void scene_set_range(struct scene *scene, float least, float most) {
    latest_contents(scene)->least = least;
    latest_contents(scene)->most = most;
}

void scene_set_distinct(struct scene *scene, int64_t count) {
    *latest_contents(scene) = (struct contents){0, (float)(count - 1), FILL_DISTINCT};
}

void scene_set_values(struct scene *scene, const float *values) {
    if (values) {
        *latest_contents(scene) = (struct contents){.fill = FILL_VALUES, .values = values};
    }
}

void scene_output(struct scene *scene, struct ggml_tensor *tensor) {
    case_output(&scene->seeded, tensor);
    scene->outputs[scene->output_count++] = tensor->view_src ? tensor->view_src : tensor;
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
        scene->scheduler =
            ggml_backend_sched_new(backends, NULL, COUNT_OF(backends), CASE_MAX_NODES, false, true);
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
    *scene = (struct scene){.parameters = recipe->parameters,
                            .random = hash_mix(0, recipe->seed),
                            .seed = recipe->seed,
                            .backend = backend};
    assert_true(case_init(&scene->seeded, recipe->seed, &(struct error){0}));
    scene->context = scene->seeded.context;
    scene->graph = scene->seeded.graph;
    scene->inputs = scene->seeded.inputs;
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
    case_finish(&scene->seeded);
    free(scene);
}

void scene_fill(struct scene *scene, uint64_t seed) {
    ggml_backend_buffer_clear(scene->outputs[0]->buffer, 0xff);
    scene->seeded.seed = seed;
    for (int i = 0; i < scene->seeded.input_count; i++) {
        struct ggml_tensor *storage = scene->inputs[i].storage;
        if (storage->data) {
            void *bytes = case_input_bytes(&scene->seeded, i);
            assert_non_null(bytes);
            ggml_backend_tensor_set(storage, bytes, 0, ggml_nbytes(storage));
            free(bytes);
        }
    }
}

void scene_compute(struct scene *scene) {
    assert_int_equal(scene->scheduler ? ggml_backend_sched_graph_compute(scene->scheduler, scene->graph)
                                      : ggml_backend_graph_compute(scene->backend, scene->graph),
                     GGML_STATUS_SUCCESS);
}
