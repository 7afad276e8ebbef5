// A damaged tuning cache gives the choice that was stored or none, and takes new ones.
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/random.h"
#include "select/internal.h"
#include "select/tuning_cache.h"
#include "support/test.h"

#define KEYS 12
#define ROUNDS 300
#define FILE_BYTES 1024

static const struct gpu_caps caps = {.identity = 1};

// Some keys are the start of others.
static const char *key_of(int choice, char key[TUNING_KEY_BYTES]) {
    (void)snprintf(key, TUNING_KEY_BYTES, "matmul:m=%d", choice);
    return key;
}

// Returns the number of choices that were known, and stores the others. More than KEYS means a wrong one.
static int look_up_all(void) {
    int known = 0;
    for (int choice = 0; choice < KEYS; choice++) {
        char key[TUNING_KEY_BYTES], stored[TUNING_VALUE_BYTES], value[TUNING_VALUE_BYTES];
        (void)snprintf(stored, sizeof stored, "variant_%d,", choice);
        const bool found = tuning_cache_find(&caps, key_of(choice, key), value);
        if (!found) {
            tuning_cache_store(&caps, key, stored);
        } else if (strcmp(value, stored) != 0) {
            return KEYS + 1;
        }
        known += found;
    }
    return known;
}

// A process remembers what it has seen, so each look needs a new one.
static int look_up_all_afresh(void) {
    const pid_t child = fork();
    if (child == 0) {
        _exit(look_up_all());
    }
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status) && WEXITSTATUS(status) <= KEYS);
    return WEXITSTATUS(status);
}

static void write_damaged(const char *path, const char *sound, size_t bytes, uint64_t *random) {
    char damaged[FILE_BYTES];
    memcpy(damaged, sound, bytes);
    for (int64_t blows = random_integer(random, 1, 40); blows > 0; blows--) {
        const char other = sound[random_integer(random, 0, (int64_t)bytes - 1)];
        damaged[random_integer(random, 0, (int64_t)bytes - 1)] =
            (char)(random_flag(random) ? other : random_integer(random, 0, UINT8_MAX));
    }
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    (void)fwrite(damaged, 1, random_integer(random, 0, (int64_t)bytes), file);
    assert_int_equal(fclose(file), 0);
}

static void damage_costs_only_a_measurement(void **state) {
    (void)state;
    char folder[] = "cache-XXXXXX", pattern[64], sound[FILE_BYTES];
    assert_non_null(mkdtemp(folder));
    char *path = realpath(folder, NULL);
    setenv("XDG_CACHE_HOME", path, 1);
    free(path);
    assert_int_equal(look_up_all_afresh(), 0);
    (void)snprintf(pattern, sizeof pattern, "%s/scoria/tuning/*.txt", folder);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    path = found.gl_pathv[0];
    FILE *file = fopen(path, "rb");
    assert_non_null(file);
    const size_t bytes = fread(sound, 1, sizeof sound, file);
    assert_int_equal(fclose(file), 0);

    uint64_t random = 0;
    int survivors = 0;
    for (int round = 0; round < ROUNDS; round++) {
        write_damaged(path, sound, bytes, &random);
        survivors += look_up_all_afresh();
        assert_int_equal(look_up_all_afresh(), KEYS);
    }
    assert_true(survivors > 0 && survivors < ROUNDS * KEYS);

    while (remove(path) == 0 && strchr(path, '/')) {
        *strrchr(path, '/') = '\0';
    }
    globfree(&found);
}

// A kernel that shared another's id would count as tested. Shaders lie in arrays, so their addresses differ
// in the same bits as the sizes of workgroups.
static void kernels_do_not_share_a_verdict(void **state) {
    (void)state;
    enum { SHADERS = 64, SIZES = 5 };
    static const struct gpu_shader shaders[SHADERS];
    uint64_t ids[SHADERS * SIZES];
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        ids[i] = verdict_id(&(struct gpu_kernel){&shaders[i / SIZES], 64U << i % SIZES}, 0);
        for (size_t earlier = 0; earlier < i; earlier++) {
            assert_int_not_equal(ids[i], ids[earlier]);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(damage_costs_only_a_measurement),
                                       cmocka_unit_test(kernels_do_not_share_a_verdict)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
