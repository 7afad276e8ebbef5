#include "base/settings.h"

#include <string.h>

#include "base/log.h"

static const char *value_of(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static bool read_switch(const char *name, const char *unset_word, const char *set_word, bool *set,
                        struct error *error) {
    const char *value = value_of(name);
    *set = strcmp(value, set_word) == 0;
    return *set || !*value || strcmp(value, unset_word) == 0 ||
           error_set(error, "%s is '%s'; it takes %s or %s", name, value, unset_word, set_word);
}

static bool read_device_list(const char *list, struct settings *settings) {
    settings->device_choice = DEVICES_LISTED;
    for (const char *item = list;;) {
        char *end = NULL;
        const unsigned long index = strtoul(item, &end, 10);
        if (*item < '0' || *item > '9' || index > UINT16_MAX ||
            settings->listed_device_count == SETTINGS_MAX_DEVICES) {
            return false;
        }
        settings->listed_devices[settings->listed_device_count++] = (unsigned)index;
        if (*end != ',') {
            return *end == '\0';
        }
        item = end + 1;
    }
}

static bool read_devices(struct settings *settings, struct error *error) {
    const char *value = value_of("SCORIA_DEVICES");
    if (strcmp(value, "software") == 0) {
        settings->device_choice = DEVICES_SOFTWARE;
    } else if (strcmp(value, "all") == 0) {
        settings->device_choice = DEVICES_ALL;
    } else if (*value && !read_device_list(value, settings)) {
        return error_set(error,
                         "SCORIA_DEVICES is '%s'; it takes software, all, or up to %d indices such as 0,2",
                         value, SETTINGS_MAX_DEVICES);
    }
    return true;
}

static bool read_memory_limit(struct settings *settings, struct error *error) {
    const char *value = value_of("SCORIA_MEMORY_LIMIT");
    const size_t digits = strspn(value, "0123456789");
    settings->memory_limit = digits <= 9 && digits == strlen(value) ? strtoull(value, NULL, 10) * MIB : 0;
    return !*value || settings->memory_limit ||
           error_set(error, "SCORIA_MEMORY_LIMIT is '%s'; it takes a number of MiB, such as 6000", value);
}

static bool read_test_modes(struct settings *settings, struct error *error) {
    const struct {
        const char *name;
        bool *set;
    } modes[] = {{"audit", &settings->audit},
                 {"autotune", &settings->tunes_software},
                 {"min-limits", &settings->min_limits},
                 {"prepare", &settings->prepares_software},
                 {"short-submissions", &settings->short_submissions},
                 {"small-memory", &settings->small_memory}};

    for (const char *item = value_of("SCORIA_TEST"); *item;) {
        const size_t length = strcspn(item, ",");
        size_t mode = 0;
        while (mode < COUNT_OF(modes) && !is_word(modes[mode].name, item, length)) {
            mode++;
        }
        if (mode == COUNT_OF(modes)) {
            return error_set(error,
                             "SCORIA_TEST holds '%.*s'; it takes audit, autotune, min-limits, prepare, "
                             "short-submissions and small-memory",
                             (int)length, item);
        }
        *modes[mode].set = true;
        item += length + (item[length] == ',');
    }
    return true;
}

static bool read_profile(struct settings *settings, struct error *error) {
    const char *value = value_of("SCORIA_PROFILE"), *ending = strrchr(value, '.');
    if (ending && strcmp(ending, ".json") == 0 && os_path_variable("SCORIA_PROFILE", settings->trace_path)) {
        settings->profile = true;
        return true;
    }
    return read_switch("SCORIA_PROFILE", "0", "1", &settings->profile, &(struct error){0}) ||
           error_set(error, "SCORIA_PROFILE is '%s'; it takes 0, 1 or the name of a .json file", value);
}

// The selector checks the names.
static bool read_variants(struct settings *settings, struct error *error) {
    const char *value = value_of("SCORIA_VARIANT");
    if (strlen(value) >= sizeof settings->variants) {
        return error_set(error, "SCORIA_VARIANT is longer than %zu characters",
                         sizeof settings->variants - 1);
    }
    memcpy(settings->variants, value, strlen(value));
    return true;
}

static void warn_of_unknown_names(void) {
    static const char prefix[] = "SCORIA_";
    static const char *const names[] = {"DEVICES", "MEMORY_LIMIT", "PREPARE", "PROFILE", "RUN",   "SERIAL",
                                        "TEST",    "TIER",         "TUNING",  "VARIANT", "VERIFY"};
    for (char **entry = os_environment(); *entry; entry++) {
        const size_t length = strcspn(*entry, "=");
        bool is_known = strncmp(*entry, prefix, strlen(prefix)) != 0;
        for (size_t i = 0; !is_known && i < COUNT_OF(names); i++) {
            is_known = is_word(names[i], *entry + strlen(prefix), length - strlen(prefix));
        }
        if (!is_known) {
            log_line(LOG_WARNING, "%.*s is not a setting, and is ignored", (int)length, *entry);
        }
    }
}

bool settings_read(struct settings *settings, struct error *error) {
    *settings = (struct settings){0};
    warn_of_unknown_names();
    return read_devices(settings, error) && read_memory_limit(settings, error) &&
           read_test_modes(settings, error) &&
           read_switch("SCORIA_TIER", "coopmat", "portable", &settings->portable_only, error) &&
           read_profile(settings, error) && read_variants(settings, error) &&
           read_switch("SCORIA_VERIFY", "0", "1", &settings->verify, error) &&
           read_switch("SCORIA_SERIAL", "0", "1", &settings->serial, error) &&
           read_switch("SCORIA_PREPARE", "on", "off", &settings->prepare_off, error) &&
           read_switch("SCORIA_TUNING", "on", "off", &settings->tuning_off, error);
}
