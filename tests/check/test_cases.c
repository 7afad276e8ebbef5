// The checker's cases: what they cover, and their text.
#include <string.h>

#include "base/random.h"
#include "check/case.h"
#include "ops/op_list.h"
#include "support/test.h"

#define ROUNDS 2000

static void every_op_has_cases(void **state) {
    (void)state;
#define OP_NAME(op, ...) #op,
    static const char *const names[] = {OPS(OP_NAME)};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const struct family *family = family_named(names[i]);
        if (!family || family->case_count == 0) {
            fail_msg("%s needs a line in src/check/families/list.h", names[i]);
        }
    }
}

static void each_family_builds_its_own_op(void **state) {
    (void)state;
    for (const struct family *family = families; family->build; family++) {
        uint64_t random = 0;
        size_t built = 0;
        for (size_t turn = 0; turn < 50; turn++) {
            const struct test_case drawn = case_draw(family, turn, &random);
            struct graph_builder builder;
            if (case_build_graph(&builder, &drawn, 1, &(struct error){0})) {
                struct ggml_cgraph *graph = builder.seeded.graph;
                assert_true(family->op == OP_NONE ? ggml_graph_n_nodes(graph) > 1
                                                  : tensor_op(ggml_graph_node(graph, -1)) == family->op);
                built++;
            }
            case_finish(&builder.seeded);
        }
        assert_true(built > 0 || (!HOST_HAS_NEWER_MODES && family->op == OP_TOP_K_MASK));
    }
}

static void assert_text_gives_the_case(const struct test_case *test_case) {
    char text[CASE_TEXT_BYTES];
    case_format(test_case, text);
    struct test_case parsed;
    assert_true(case_parse(text, &parsed, &(struct error){0}));
    assert_ptr_equal(parsed.family, test_case->family);
    assert_memory_equal(parsed.choices, test_case->choices, sizeof parsed.choices);
}

static void a_printed_case_reads_back(void **state) {
    (void)state;
    uint64_t random = 0;
    for (const struct family *family = families; family->build; family++) {
        assert_true(case_parameter_count(family) <= CASE_MAX_PARAMETERS);
        for (size_t turn = 0; turn < ROUNDS; turn++) {
            const struct test_case drawn = case_draw(family, turn, &random);
            assert_text_gives_the_case(&drawn);
        }
    }
}

static void damage(char *text, uint64_t *random) {
    static const char likely[] = ":,= 01";
    const int64_t length = (int64_t)strlen(text), at = random_integer(random, 0, length - 1);
    switch (random_integer(random, 0, 2)) {
    case 0: text[at] = likely[random_integer(random, 0, sizeof likely - 1)]; break;
    case 1: text[at] = (char)random_integer(random, 1, UINT8_MAX); break;
    default: memmove(text + at, text + at + 1, length - at); break;
    }
}

static void damaged_text_is_a_case_or_an_error(void **state) {
    (void)state;
    uint64_t random = 0;
    size_t accepted = 0, refused = 0;
    for (const struct family *family = families; family->build; family++) {
        for (size_t turn = 0; turn < ROUNDS; turn++) {
            struct test_case test_case = case_draw(family, turn, &random);
            char text[CASE_TEXT_BYTES];
            case_format(&test_case, text);
            for (size_t blows = 1 + turn % 3; blows > 0 && *text; blows--) {
                damage(text, &random);
            }
            char *exact = strdup(text); // so that a sanitiser sees a read past its end
            struct error error = {0};
            if (case_parse(exact, &test_case, &error)) {
                assert_text_gives_the_case(&test_case);
                accepted++;
            } else {
                assert_true(error_is_set(&error));
                refused++;
            }
            free(exact);
        }
    }
    assert_true(accepted > 0 && refused > accepted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_op_has_cases),
        cmocka_unit_test(each_family_builds_its_own_op),
        cmocka_unit_test(a_printed_case_reads_back),
        cmocka_unit_test(damaged_text_is_a_case_or_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
