// The range tree and the arena against plain arrays, and the replay cache's bounds.
#include "base/random.h"
#include "compile/arena.h"
#include "compile/range_tree.h"
#include "runtime/replay.h"
#include "support/test.h"

#define SEEDS 200
#define BYTES 64
#define BASE 4096

static void the_range_tree_agrees_with_an_array(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed, numbers[BYTES] = {0};
        struct range ranges[40];
        const size_t count = 1 + seed % COUNT_OF(ranges);
        struct range_tree tree;
        assert_true(range_tree_init(&tree, count));
        for (size_t i = 0; i < count; i++) {
            const uint64_t first = random_next(&random) % BYTES;
            ranges[i] = (struct range){BASE + first, random_next(&random) % (BYTES - first + 1)};
            range_tree_declare(&tree, ranges[i]);
        }
        assert_true(range_tree_seal(&tree));
        for (size_t i = 0; i < 2 * count; i++) {
            const struct range range = ranges[random_next(&random) % count];
            const uint64_t number = random_next(&random) % 1000;
            uint64_t most = 0;
            for (uint64_t *at = numbers + (range.address - BASE), *end = at + range.bytes; at < end; at++) {
                most = max_u64(most, *at);
                *at = max_u64(*at, number);
            }
            assert_int_equal(range_tree_max(&tree, range), most);
            range_tree_raise(&tree, range, number);
        }
        range_tree_finish(&tree);
    }
}

static uint64_t longest_gap(const size_t free_from[BYTES], size_t step) {
    uint64_t longest = 0, gap = 0;
    for (size_t i = 0; i < BYTES; i++) {
        gap = free_from[i] <= step ? gap + 1 : 0;
        longest = max_u64(longest, gap);
    }
    return longest;
}

static void the_arena_hands_out_free_bytes_and_fails_only_without_a_gap(void **state) {
    (void)state;
    enum { BLOCKS = 100 };
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        uint64_t random = seed;
        size_t free_from[BYTES] = {0}, step = 0;
        struct arena arena;
        assert_true(arena_init(&arena, (struct range){BASE, BYTES}, BLOCKS));
        for (int block = 0; block < BLOCKS; block++) {
            step += random_next(&random) % 2;
            const uint64_t bytes = 1 + random_next(&random) % 20, last_step = step + random_next(&random) % 6;
            const bool fits = longest_gap(free_from, step) >= bytes;
            const uint64_t address = arena_allocate(&arena, bytes, step, last_step);
            assert_int_equal(address != 0, fits);
            assert_true(!address || range_contains(arena.range, (struct range){address, bytes}));
            for (uint64_t i = 0; address && i < bytes; i++) {
                assert_true(free_from[address - BASE + i] <= step);
                free_from[address - BASE + i] = last_step + 1;
            }
        }
        arena_finish(&arena);
    }
}

static void release(struct recording *recording) {
    free(recording);
}

static struct recording *add(struct replay_cache *cache, uint64_t number, size_t dispatch_count) {
    struct recording *recording = malloc(sizeof *recording);
    assert_non_null(recording);
    *recording = (struct recording){{{number}}, .dispatch_count = dispatch_count};
    replay_add(cache, recording);
    return recording;
}

static void the_replay_cache_is_bounded_by_dispatches(void **state) {
    (void)state;
    enum { SMALL_GRAPHS = 2000 };
    static struct replay_cache cache = {release};
    for (uint64_t number = 0; number < SMALL_GRAPHS; number++) {
        replay_set_uid(&cache, add(&cache, number, 3), number + 1);
    }
    for (uint64_t number = 0; number < SMALL_GRAPHS; number++) {
        assert_non_null(replay_find(&cache, (struct signature){{number}}));
        assert_ptr_equal(replay_find_uid(&cache, number + 1),
                         replay_find(&cache, (struct signature){{number}}));
    }
    replay_set_uid(&cache, add(&cache, SMALL_GRAPHS, 60000), SMALL_GRAPHS);
    assert_null(replay_find(&cache, (struct signature){{0}}));
    assert_null(replay_find_uid(&cache, 1));
    assert_non_null(replay_find(&cache, (struct signature){{SMALL_GRAPHS - 1}}));
    assert_ptr_equal(replay_find_uid(&cache, SMALL_GRAPHS),
                     replay_find(&cache, (struct signature){{SMALL_GRAPHS}}));
    replay_clear(&cache);
    assert_int_equal(cache.weight, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_range_tree_agrees_with_an_array),
        cmocka_unit_test(the_arena_hands_out_free_bytes_and_fails_only_without_a_gap),
        cmocka_unit_test(the_replay_cache_is_bounded_by_dispatches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
