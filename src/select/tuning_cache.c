#include "select/tuning_cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "shaders.h"

#define REMEMBERED 4096
#define LINE_BYTES (TUNING_KEY_BYTES + TUNING_VALUE_BYTES + 20)

// A ring. Each selector keeps what it has looked up in a table of its own, so this is seldom searched.
static uint64_t remembered_ids[REMEMBERED];
static char remembered_values[REMEMBERED][TUNING_VALUE_BYTES];
static size_t remembered_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) {
        hash = hash_mix(hash, (uint8_t)*text);
    }
    return hash;
}

static uint64_t hash_device(const struct gpu_caps *caps) {
    const struct gpu_limits *limits = &caps->limits;
    const uint64_t hash = hash_mix(hash_mix(caps->identity, caps->tier), limits->subgroup_size);
    return hash_text(hash_mix(hash_mix(hash, limits->threads), limits->shared_bytes), kernels_build_id);
}

static FILE *open_file(uint64_t device, const char *mode) {
    char name[40];
    char path[OS_PATH_BYTES];
    (void)snprintf(name, sizeof name, "tuning/%016" PRIx64 ".txt", device);
    return os_cache_path(name, path) ? os_open(path, mode) : NULL;
}

// "KEY VALUE CHECKSUM".
static void format_line(char line[LINE_BYTES], uint64_t id, const char *key, const char *value) {
    (void)snprintf(line, LINE_BYTES, "%s %s %016" PRIx64 "\n", key, value, hash_text(id, value));
}

// The first sound line wins, so that processes that measured at the same time agree afterwards.
static bool find_in_file(uint64_t device, const char *key, char value[TUNING_VALUE_BYTES]) {
    FILE *file = open_file(device, "r");
    if (!file) {
        return false;
    }
    const size_t key_length = strlen(key);
    bool found = false;
    char line[LINE_BYTES];
    while (!found && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, key_length) == 0 && line[key_length] == ' ') {
            const char *start = line + key_length + 1;
            char sound[LINE_BYTES];
            (void)snprintf(value, TUNING_VALUE_BYTES, "%.*s", (int)strcspn(start, " "), start);
            format_line(sound, hash_text(device, key), key, value);
            found = strcmp(line, sound) == 0;
        }
    }
    (void)fclose(file);
    return found;
}

// The newest entry wins, so a kernel that has failed stays failed.
static bool recall(uint64_t id, char value[TUNING_VALUE_BYTES]) {
    bool found = false;
    pthread_mutex_lock(&lock);
    for (size_t age = 1; !found && age <= min_u64(remembered_count, REMEMBERED); age++) {
        const size_t slot = (remembered_count - age) % REMEMBERED;
        found = remembered_ids[slot] == id;
        if (found) {
            memcpy(value, remembered_values[slot], TUNING_VALUE_BYTES);
        }
    }
    pthread_mutex_unlock(&lock);
    return found;
}

void tuning_cache_remember(const struct gpu_caps *caps, const char *key, const char *value) {
    pthread_mutex_lock(&lock);
    const size_t slot = remembered_count++ % REMEMBERED;
    remembered_ids[slot] = hash_text(hash_device(caps), key);
    (void)snprintf(remembered_values[slot], TUNING_VALUE_BYTES, "%s", value);
    pthread_mutex_unlock(&lock);
}

bool tuning_cache_find(const struct gpu_caps *caps, const char *key, char value[TUNING_VALUE_BYTES]) {
    const uint64_t device = hash_device(caps);
    if (recall(hash_text(device, key), value)) {
        return true;
    }
    const bool found = find_in_file(device, key, value);
    if (found) {
        tuning_cache_remember(caps, key, value);
    }
    return found;
}

void tuning_cache_store(const struct gpu_caps *caps, const char *key, const char *value) {
    const uint64_t device = hash_device(caps);
    tuning_cache_remember(caps, key, value);
    FILE *file = open_file(device, "a");
    if (file) {
        char line[LINE_BYTES];
        format_line(line, hash_text(device, key), key, value);
        (void)fprintf(file, "\n%s", line); // the blank line sets it apart from a torn one before it
        (void)fclose(file);
    }
}
