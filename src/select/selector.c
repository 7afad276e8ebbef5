#include "select/selector.h"

#include "base/log.h"
#include "ops/table.h"
#include "select/internal.h"
#include "select/tile_layout.h"

static const struct variant *first_usable(struct choice *choice) {
    struct stream_selector *selector = choice->selector;
    const struct family *family = choice->family;
    for (const struct forced *forced = selector->forced; forced < selector->forced + selector->forced_count;
         forced++) {
        if (forced->family != family) {
            continue;
        }
        const char *obstacle =
            variant_configure(&choice->builder, forced->variant, choice->problem, choice->config);
        if (obstacle) {
            log_line(LOG_DEBUG, "variant %s does not apply: %s", forced->variant->name, obstacle);
        } else if (choice_is_usable(choice, forced->variant)) {
            return forced->variant;
        }
    }
    struct tuning_key key = {0};
    const struct entry *found = !selector->is_tuning_off && family->tuning_key &&
                                        family->tuning_key(&choice->builder, choice->problem, &key)
                                    ? ranking_find_or_request(selector, family, key, &choice->builder.reason)
                                    : NULL;
    const struct entry timed = found ? *found : (struct entry){0};
    for (size_t place = 0; place < timed.ranking.count; place++) {
        if (choice_is_usable(choice, &family->variants[timed.ranking.variants[place]])) {
            ((struct gpu_kernel *)choice->config)->is_ranked = true;
            return &family->variants[timed.ranking.variants[place]];
        }
    }
    // While the ranking is open this choice will not stand, so it is not worth a self-test.
    for (size_t place = 0; place <= family->variant_count; place++) {
        const struct variant *variant =
            variant_by_preference(&choice->builder, family, choice->problem, place);
        if (timed.state == STATE_OPEN ? choice_applies(choice, variant) : choice_is_usable(choice, variant)) {
            return variant;
        }
    }
    return NULL;
}

static const struct variant *select_variant(struct selector *interface, struct builder *builder,
                                            const struct family *family, const void *problem, void *config) {
    struct stream_selector *selector = (struct stream_selector *)interface;
    struct target target = *builder->target;
    target.caps = &selector->caps;
    target.denylist = selector->denylist;
    struct choice choice = {selector, {&target, .match = builder->match}, family, problem, config};
    const struct variant *variant = first_usable(&choice);
    if (error_is_set(&choice.builder.reason)) {
        builder_decline(builder, "%s", choice.builder.reason.text);
        return NULL;
    }
    return variant;
}

static bool read_forced(const char *list, struct forced forced[MAX_FORCED], size_t *count,
                        struct error *error) {
    for (const char *name = list; *name; (*count)++) {
        const size_t length = strcspn(name, ",");
        const struct family *const *family = table_families;
        while (*family && !variant_named(*family, name, length)) {
            family++;
        }
        if (!*family) {
            return error_set(
                error, "SCORIA_VARIANT holds '%.*s', which names no variant; docs/settings.md lists them",
                (int)min_u64(length, 100), name);
        }
        if (*count == MAX_FORCED) {
            return error_set(error, "SCORIA_VARIANT holds more than %d names", MAX_FORCED);
        }
        forced[*count] = (struct forced){*family, variant_named(*family, name, length)};
        name += length + (name[length] == ',');
    }
    return true;
}

bool selector_check_settings(const struct settings *settings, struct error *error) {
    struct forced forced[MAX_FORCED];
    return read_forced(settings->variants, forced, &(size_t){0}, error);
}

struct selector *selector_create(struct gpu_device *device, struct error *error) {
    const struct settings *settings = gpu_device_settings(device);
    struct stream_selector *selector = calloc(1, sizeof *selector);
    if (!selector || !entries_grow(selector)) {
        free(selector);
        error_set(error, "out of host memory");
        return NULL;
    }
    selector->interface.select = select_variant;
    selector->caps = *gpu_device_caps(device);
    selector->target = (struct target){&selector->caps, device, .scratch_limit = MAX_SCRATCH_BYTES};
    selector->denylist = denylist_now();
    selector->is_tuning_off = settings->tuning_off;
    // No default variant needs the tile layout.
    const bool needs_layout =
        selector->caps.tier == GPU_TIER_COOPMAT && (!settings->tuning_off || *settings->variants);
    if (!read_forced(settings->variants, selector->forced, &selector->forced_count, error) ||
        !gpu_device_open(device, error) ||
        (needs_layout && !tile_layout_find(device, &selector->caps.tile_layout, error))) {
        selector_destroy(&selector->interface);
        return NULL;
    }
    return &selector->interface;
}

void selector_search_exhaustively(struct selector *selector) {
    ((struct stream_selector *)selector)->is_exhaustive = true;
}

bool selector_has_requests(const struct selector *selector) {
    const struct stream_selector *own = (const struct stream_selector *)selector;
    return own->self_test_count || own->ranking_count;
}

bool selector_has_untimed(const struct selector *selector) {
    const struct stream_selector *own = (const struct stream_selector *)selector;
    bool found = false;
    for (size_t i = 0; i < own->entry_capacity; i++) {
        found |= own->entries[i].state == STATE_UNTIMED;
    }
    return found;
}

void selector_destroy(struct selector *selector) {
    struct stream_selector *own = (struct stream_selector *)selector;
    if (!own) {
        return;
    }
    variant_tests_drop(own);
    free(own->self_tests);
    free(own->rankings);
    free(own->entries);
    free(own);
}
