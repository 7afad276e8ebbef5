#include "kernel/variant.h"

const char *variant_configure(const struct builder *builder, const struct variant *variant,
                              const void *problem, void *config) {
    const char *obstacle = variant->configure(builder, problem, variant->parameters, config);
    if (obstacle) {
        return obstacle;
    }
    struct gpu_kernel *kernel = config;
    kernel->variant = variant->name;
    return gpu_kernel_fits(builder_caps(builder), kernel) ? NULL : "the device cannot run its workgroup";
}

const struct variant *variant_by_preference(const struct builder *builder, const struct family *family,
                                            const void *problem, size_t place) {
    if (place == 0) {
        return family->preferred ? family->preferred(builder, problem) : NULL;
    }
    return family->variants[place - 1].needs_timing ? NULL : &family->variants[place - 1];
}

bool variant_list_kernels(const struct target *target, const struct variant *variant, const void *problem,
                          const void *config, struct kernel_set *kernels) {
    struct builder builder = {target, .kernels = kernels};
    kernels->count = 0;
    variant->emit(&builder, problem, config);
    return !error_is_set(&builder.reason);
}

static bool is_denied(const struct target *target, const struct variant *variant, const void *problem,
                      const void *config) {
    struct kernel_set kernels;
    return target->denylist && !variant_list_kernels(target, variant, problem, config, &kernels);
}

const struct variant *variant_select(struct builder *builder, const struct family *family,
                                     const void *problem, void *config) {
    struct selector *selector = builder->target->selector;
    if (selector && builder->code) {
        return selector->select(selector, builder, family, problem, config);
    }
    for (size_t place = 0; place <= family->variant_count; place++) {
        const struct variant *variant = variant_by_preference(builder, family, problem, place);
        if (variant && !variant_configure(builder, variant, problem, config) &&
            !is_denied(builder->target, variant, problem, config)) {
            return variant;
        }
    }
    return NULL;
}

bool variant_lower(struct builder *builder, const struct family *family, const void *problem, void *config) {
    const struct variant *variant = variant_select(builder, family, problem, config);
    if (!variant) {
        return builder_decline(
            builder, "each variant of %s that applies has failed its self-test, and no other is left",
            family->name);
    }
    variant->emit(builder, problem, config);
    return true;
}
