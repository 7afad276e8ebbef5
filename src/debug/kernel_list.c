#include "debug/kernel_list.h"

#include "compile/passes.h"

// A selector that takes the default variant, and lists the others on its way.
struct lister {
    struct selector interface; // first, so that a lowering's pointer is ours
    struct kernel_list *list;
    const struct target *target; // has no selector
};

// False when out of memory.
static bool add_launch(struct kernel_list *list, const struct gpu_launch *launch, bool is_default) {
    size_t index = 0;
    while (index < list->count && !gpu_kernels_equal(&list->kernels[index].kernel, &launch->kernel)) {
        index++;
    }
    if (index < list->count && (list->kernels[index].is_default || !is_default)) {
        return true;
    }
    struct listed_kernel *kernels = array_make_room(list->kernels, index, &list->capacity, sizeof *kernels);
    if (!kernels) {
        return false;
    }
    list->kernels = kernels;
    list->count += index == list->count;
    kernels[index] = (struct listed_kernel){launch->kernel, launch->argument_bytes, is_default};
    memcpy(kernels[index].use, list->use, sizeof list->use);
    return true;
}

static bool add_variant(const struct lister *lister, const struct variant *variant, const void *problem,
                        const void *config) {
    struct code code = {0};
    struct builder builder = {lister->target, &code};
    variant->emit(&builder, problem, config);
    bool ok = true;
    for (size_t i = 0; ok && !error_is_set(&builder.reason) && i < code.dispatch_count; i++) {
        ok = add_launch(lister->list, &code.dispatches[i].launch, false);
    }
    code_finish(&code);
    return ok;
}

static const struct variant *select_and_list(struct selector *selector, struct builder *builder,
                                             const struct family *family, const void *problem, void *config) {
    const struct lister *lister = (const struct lister *)selector;
    struct builder dry = {lister->target, .match = builder->match};
    struct tuning_key key = {0};
    const bool lists_all = lister->list->variants == VARIANTS_ALL;
    const bool lists_any = lists_all || (family->tuning_key && family->tuning_key(&dry, problem, &key));
    for (size_t i = 0; lists_any && i < family->variant_count; i++) {
        const struct variant *variant = &family->variants[i];
        if (!variant_configure(&dry, variant, problem, config) &&
            (lists_all || !family->is_plausible ||
             family->is_plausible(&dry, &key, variant, problem, config)) &&
            !add_variant(lister, variant, problem, config)) {
            builder_decline(builder, "out of host memory");
            return NULL;
        }
    }
    return variant_select(&dry, family, problem, config);
}

bool kernel_list_add_plan(struct kernel_list *list, const struct plan *plan, const struct target *target,
                          struct error *error) {
    for (const struct step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        if (!add_launch(list, &step_dispatch(plan, step)->launch, true)) {
            return error_set(error, "out of host memory");
        }
    }
    struct lister lister = {{.select = select_and_list}, list, target};
    struct target listing = *target;
    listing.selector = &lister.interface;
    struct plan again = {plan->graph, plan->groups, plan->group_count, plan->members, plan->member_count};
    const bool ok = list->variants == VARIANTS_NONE || pass_lower(&again, &listing, error);
    code_finish(&again.code);
    free(again.steps);
    return ok;
}
