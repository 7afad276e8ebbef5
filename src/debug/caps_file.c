#include "debug/caps_file.h"

#include <errno.h>
#include <inttypes.h>
#include <stddef.h>

#define LINE_BYTES 512

static const char *const kind_names[] = {
    [GPU_DISCRETE] = "discrete", [GPU_INTEGRATED] = "integrated", [GPU_SOFTWARE] = "software"};

enum { POWER_OF_TWO = 1, OPTIONAL = 2, WIDE = 4 };

// A run of `count` uint32_t in the capabilities, or one uint64_t if it is WIDE.
struct field {
    const char *key;
    size_t offset;
    int count;
    uint64_t least, most;
    unsigned flags;
};

#define AT(member) offsetof(struct gpu_caps, member)

static const struct field fields[] = {
    {"subgroup_size", AT(limits.subgroup_size), 1, 4, 128, POWER_OF_TWO},
    {"subgroup_sizes", AT(limits.subgroup_sizes), 1, 4, 255, OPTIONAL},
    {"subgroups", AT(limits.subgroups), 1, 1, UINT32_MAX, OPTIONAL},
    {"subgroup_register_bytes", AT(limits.subgroup_register_bytes), 1, 1024, MIB, OPTIONAL},
    {"threads", AT(limits.threads), 1, 128, 65536, POWER_OF_TWO},
    {"shared_bytes", AT(limits.shared_bytes), 1, 16 * KIB, UINT32_MAX},
    {"groups", AT(limits.groups), 3, 65535, UINT32_MAX},
    {"push_bytes", AT(limits.push_bytes), 1, 128, UINT32_MAX},
    {"allocation_bytes", AT(limits.allocation_bytes), 1, 512 * MIB, UINT64_MAX, WIDE},
    {"buffer_bytes", AT(packing.buffer_bytes), 1, MIB, UINT64_MAX, WIDE},
    {"float16", AT(float16), 1, 0, 1, OPTIONAL},
    {"quirks", AT(quirks), 1, 0, UINT32_MAX, OPTIONAL},
    {"matrix", AT(matrix), 3, 8, 16, POWER_OF_TWO | OPTIONAL},
    {"float16_sums", AT(float16_sums), 1, 0, 1, OPTIONAL},
    {"int8_matrix", AT(int8_matrix), 3, 8, 32, POWER_OF_TWO | OPTIONAL},
    {"int8_dot", AT(int8_dot), 1, 0, 1, OPTIONAL},
    {"tile_layout", AT(tile_layout), 5, 1, 16, POWER_OF_TWO | OPTIONAL},
};

static uint64_t get(const struct gpu_caps *caps, const struct field *field, int index) {
    const void *start = (const char *)caps + field->offset;
    return field->flags & WIDE ? *(const uint64_t *)start : ((const uint32_t *)start)[index];
}

static void set(struct gpu_caps *caps, const struct field *field, int index, uint64_t value) {
    void *start = (char *)caps + field->offset;
    if (field->flags & WIDE) {
        *(uint64_t *)start = value;
    } else {
        ((uint32_t *)start)[index] = (uint32_t)value;
    }
}

void caps_file_write(FILE *file, const struct gpu_caps *caps) {
    (void)fprintf(file, "name %s\nkind %s\n", caps->name, kind_names[caps->kind]);
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (get(caps, field, 0) != 0) {
            (void)fputs(field->key, file);
            for (int i = 0; i < field->count; i++) {
                (void)fprintf(file, " %" PRIu64, get(caps, field, i));
            }
            (void)fputc('\n', file);
        }
    }
}

static bool read_numbers(const struct field *field, char *text, struct gpu_caps *caps, struct error *error) {
    bool ok = !strchr(text, '-'); // strtoull would wrap a negative number round
    for (int i = 0; ok && i < field->count; i++) {
        const char *start = text;
        errno = 0;
        const uint64_t value = strtoull(text, &text, 10);
        ok = text != start && !errno && value >= field->least && value <= field->most &&
             (!(field->flags & POWER_OF_TWO) || value == power_of_two_at_least(value));
        set(caps, field, i, value);
    }
    return (ok && sscanf(text, " %c", &(char){0}) != 1) ||
           error_set(error, "%s takes %d number%s from %" PRIu64 " to %" PRIu64 "%s", field->key,
                     field->count, field->count > 1 ? "s" : "", field->least, field->most,
                     field->flags & POWER_OF_TWO ? ", in powers of two" : "");
}

static bool read_kind(const char *text, struct gpu_caps *caps, struct error *error) {
    for (size_t kind = 0; kind < COUNT_OF(kind_names); kind++) {
        if (strcmp(text, kind_names[kind]) == 0) {
            caps->kind = (enum gpu_kind)kind;
            return true;
        }
    }
    return error_set(error, "kind is discrete, integrated or software");
}

static bool read_line(const char *line, struct gpu_caps *caps, struct error *error) {
    char key[LINE_BYTES] = "", values[LINE_BYTES] = "";
    if (sscanf(line, "%s %[^\r\n]", key, values) < 1 || *key == '#') {
        return true;
    }
    if (strcmp(key, "name") == 0) {
        (void)snprintf(caps->name, sizeof caps->name, "%.255s", values);
        return true;
    }
    if (strcmp(key, "kind") == 0) {
        return read_kind(values, caps, error);
    }
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (strcmp(key, field->key) == 0) {
            return read_numbers(field, values, caps, error);
        }
    }
    return error_set(error, "the key '%.40s' is unknown", key);
}

static bool complete(const char *path, struct gpu_caps *caps, struct error *error) {
    for (const struct field *field = fields; field < fields + COUNT_OF(fields); field++) {
        if (!(field->flags & OPTIONAL) && get(caps, field, 0) == 0) {
            return error_set(error, "%s lacks the key %s", path, field->key);
        }
    }
    caps->tier = caps->matrix.m ? GPU_TIER_COOPMAT : GPU_TIER_PORTABLE;
    caps->matrices[0] = caps->matrix;
    caps->matrix_count = caps->tier == GPU_TIER_COOPMAT;
    return true;
}

bool caps_file_read(const char *path, struct gpu_caps *caps, struct error *error) {
    *caps = (struct gpu_caps){.name = "an unnamed device"};
    FILE *file = os_open(path, "r");
    char line[LINE_BYTES];
    struct error cause = {0};
    for (int number = 1; file && !error_is_set(&cause) && fgets(line, sizeof line, file); number++) {
        if (!read_line(line, caps, &cause)) {
            error_set(error, "%s, line %d: %s", path, number, cause.text);
        }
    }
    const bool is_read =
        (file && !ferror(file)) || error_set(error, "cannot read %s: %s", path, strerror(errno));
    if (file) {
        (void)fclose(file);
    }
    return is_read && !error_is_set(&cause) && complete(path, caps, error);
}
