#include "matmul/force.h"

static struct {
    int shape;
    uint32_t splits; // 0 leaves the choice alone
    struct method method;
    bool ran;
} forced;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
struct method __real_method_choose(struct builder *builder, const struct problem *problem);

struct method __wrap_method_choose(struct builder *builder, const struct problem *problem) {
    if (!forced.splits) {
        return __real_method_choose(builder, problem);
    }
    if (forced.shape == FORCED_MATVEC) {
        forced.method = method_matvec(builder, problem);
    } else if (!method_tiled(builder, problem, forced.shape, &forced.method)) {
        forced.method = method_matvec(builder, problem);
        builder_decline(builder, "the device cannot run tile shape %d", forced.shape);
    }
    forced.method.splits = forced.splits;
    assert_true(method_is_trusted(builder, problem, &forced.method));
    forced.ran |= builder->keeps_steps;
    return forced.method;
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

static void force(int shape, uint32_t splits) {
    forced.shape = shape;
    forced.splits = splits;
    forced.ran = false;
}

bool draft_forced(struct builder *builder, const struct ggml_tensor *node, int shape, uint32_t splits,
                  struct method *method) {
    *builder = draft_dry_planner(scoria_gpu());
    force(shape, splits);
    const bool accepted = draft_node(builder, node);
    *method = forced.method;
    force(0, 0);
    return accepted;
}

bool find_method(const struct product *product, int shape, struct method *method) {
    struct scene *scene = product_scene(product, scoria_backend());
    struct builder builder;
    const bool accepted = draft_forced(&builder, product_node(scene), shape, 1, method);
    scene_destroy(scene);
    return accepted;
}

// On a backend of its own, which has no earlier plan to replay.
void assert_forced(const struct product *product, int shape, uint32_t splits) {
    ggml_backend_t backend = ggml_backend_dev_init(ggml_backend_get_device(scoria_backend()), NULL);
    assert_non_null(backend);
    struct scene *scene = product_scene(product, backend);
    force(shape, splits);
    assert_scene_product(scene);
    assert_true(forced.ran);
    force(0, 0);
    scene_destroy(scene);
    ggml_backend_free(backend);
}
