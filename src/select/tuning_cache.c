#include "select/tuning_cache.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"
#include "shaders.h"

#define REMEMBERED 1024
#define LINE_BYTES (TUNING_KEY_BYTES + 40)

static struct {
    uint64_t question;
    int choice;
} remembered[REMEMBERED];
static size_t remembered_count;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static uint64_t hash_text(uint64_t hash, const char *text) {
    for (; *text; text++) {
        hash = hash_mix(hash, (uint8_t)*text);
    }
    return hash;
}

static uint64_t hash_setting(const struct gpu_caps *caps) {
    const struct gpu_limits *limits = &caps->limits;
    const uint64_t hash = hash_mix(hash_mix(caps->identity, caps->tier), limits->subgroup_size);
    return hash_text(hash_mix(hash_mix(hash, limits->threads), limits->shared_bytes), kernels_build_id);
}

static FILE *open_file(uint64_t setting, const char *mode) {
    char name[40];
    char path[4096];
    (void)snprintf(name, sizeof name, "tuning/%016" PRIx64 ".txt", setting);
    return os_cache_path(name, path, sizeof path) ? fopen(path, mode) : NULL;
}

// "KEY CHOICE CHECKSUM".
static void format_line(char line[LINE_BYTES], uint64_t question, const char *key, int choice) {
    (void)snprintf(line, LINE_BYTES, "%s %d %016" PRIx64 "\n", key, choice,
                   hash_mix(question, (uint64_t)choice));
}

// The first sound line wins, so that processes that measured at the same time agree afterwards.
static int find_in_file(uint64_t setting, uint64_t question, const char *key) {
    FILE *file = open_file(setting, "r");
    if (!file) {
        return -1;
    }
    const size_t key_length = strlen(key);
    int found = -1;
    char line[LINE_BYTES];
    while (found < 0 && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, key_length) == 0) {
            const int choice = (int)(strtoul(line + key_length, NULL, 10) & INT16_MAX);
            char sound[LINE_BYTES];
            format_line(sound, question, key, choice);
            found = strcmp(line, sound) == 0 ? choice : -1;
        }
    }
    (void)fclose(file);
    return found;
}

static void remember(uint64_t question, int choice) {
    pthread_mutex_lock(&lock);
    remembered[remembered_count % REMEMBERED].question = question;
    remembered[remembered_count++ % REMEMBERED].choice = choice;
    pthread_mutex_unlock(&lock);
}

static int recall(uint64_t question) {
    int choice = -1;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; choice < 0 && i < min_u64(remembered_count, REMEMBERED); i++) {
        choice = remembered[i].question == question ? remembered[i].choice : -1;
    }
    pthread_mutex_unlock(&lock);
    return choice;
}

int tuning_cache_find(const struct gpu_caps *caps, const char *key) {
    const uint64_t setting = hash_setting(caps);
    const uint64_t question = hash_text(setting, key);
    int choice = recall(question);
    if (choice < 0) {
        choice = find_in_file(setting, question, key);
        if (choice >= 0) {
            remember(question, choice);
        }
    }
    return choice;
}

void tuning_cache_store(const struct gpu_caps *caps, const char *key, int choice) {
    const uint64_t setting = hash_setting(caps);
    const uint64_t question = hash_text(setting, key);
    remember(question, choice);
    FILE *file = open_file(setting, "a");
    if (file) {
        char line[LINE_BYTES];
        format_line(line, question, key, choice);
        (void)fprintf(file, "\n%s", line); // the blank line sets it apart from a torn one before it
        (void)fclose(file);
    }
}
