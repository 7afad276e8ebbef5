#include "base/settings.h"

#include <string.h>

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

static bool read_test_modes(struct settings *settings, struct error *error) {
    const struct {
        const char *name;
        bool *set;
    } modes[] = {{"audit", &settings->audit},
                 {"min-limits", &settings->min_limits},
                 {"short-submissions", &settings->short_submissions}};

    for (const char *item = value_of("SCORIA_TEST"); *item;) {
        const size_t length = strcspn(item, ",");
        size_t mode = 0;
        while (mode < COUNT_OF(modes) &&
               !(strlen(modes[mode].name) == length && strncmp(modes[mode].name, item, length) == 0)) {
            mode++;
        }
        if (mode == COUNT_OF(modes)) {
            return error_set(error,
                             "SCORIA_TEST holds '%.*s'; it takes audit, min-limits and short-submissions",
                             (int)length, item);
        }
        *modes[mode].set = true;
        item += length + (item[length] == ',');
    }
    return true;
}

bool settings_read(struct settings *settings, struct error *error) {
    *settings = (struct settings){0};
    return read_devices(settings, error) && read_test_modes(settings, error) &&
           read_switch("SCORIA_TIER", "coopmat", "portable", &settings->portable_only, error) &&
           read_switch("SCORIA_PROFILE", "0", "1", &settings->profile, error) &&
           read_switch("SCORIA_SERIAL", "0", "1", &settings->serial, error) &&
           read_switch("SCORIA_TUNING", "on", "off", &settings->tuning_off, error);
}
