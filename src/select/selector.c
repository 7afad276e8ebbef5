#include "select/selector.h"

#include "select/self_test.h"
#include "select/tuning.h"

struct selector {
    struct gpu_device *device;
};

struct selector *selector_create(struct gpu_device *device) {
    struct selector *selector = calloc(1, sizeof *selector);
    if (selector) {
        selector->device = device;
    }
    return selector;
}

void selector_destroy(struct selector *selector) {
    free(selector);
}

bool selector_settle(struct selector *selector, bool *has_changed, struct error *error) {
    (void)selector;
    (void)error;
    *has_changed = false;
    return true;
}

bool builder_trusts(struct builder *builder, const struct self_test *test) {
    (void)builder;
    (void)test;
    return true;
}

int builder_choose(struct builder *builder, const struct tuning_question *question) {
    (void)builder;
    return question->unmeasured;
}
