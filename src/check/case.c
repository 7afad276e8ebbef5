#include "check/case.h"

#include <stdio.h>
#include <strings.h>

#include "base/random.h"
#include "cases/spec.h"

#define SELDOM_ONE_IN 4
#define UNUSED_SOURCE (GGML_MAX_SRC - 1)
#define UNUSED_WORD 14

const struct family *family_named(const char *name) {
    const struct family *family = families;
    while (family->build && strcasecmp(family->name, name) != 0) {
        family++;
    }
    return family->build ? family : NULL;
}

size_t case_parameter_count(const struct family *family) {
    size_t count = 0;
    while (family->parameters[count].name) {
        count++;
    }
    return count + (family->op != OP_NONE);
}

const struct parameter *case_parameter(const struct family *family, size_t index) {
    static const struct parameter unknown = {"unknown", "none source word", DRAWN_NEVER, true};
    return family->parameters[index].name ? &family->parameters[index] : &unknown;
}

size_t parameter_value_count(const struct parameter *parameter) {
    size_t count = 1;
    for (const char *letter = parameter->values; *letter; letter++) {
        count += *letter == ' ';
    }
    return count;
}

const char *parameter_value(const struct parameter *parameter, size_t choice, int *length) {
    const char *value = parameter->values;
    for (; choice > 0; choice--) {
        value += strcspn(value, " ") + 1;
    }
    *length = (int)strcspn(value, " ");
    return value;
}

struct test_case case_draw(const struct family *family, size_t turn, uint64_t *random) {
    struct test_case drawn = {family, {turn % parameter_value_count(family->parameters)}};
    for (size_t i = 1; i < case_parameter_count(family); i++) {
        const struct parameter *parameter = case_parameter(family, i);
        const int64_t last = (int64_t)parameter_value_count(parameter) - parameter->undrawn - 1;
        if (parameter->drawn == DRAWN_EVENLY) {
            drawn.choices[i] = random_integer(random, 0, last);
        } else if (parameter->drawn == DRAWN_SELDOM && random_integer(random, 1, SELDOM_ONE_IN) == 1) {
            drawn.choices[i] = random_integer(random, 1, last);
        }
    }
    return drawn;
}

bool case_is_foreign(const struct test_case *test_case) {
    bool is_foreign = false;
    for (size_t i = 0; i < case_parameter_count(test_case->family); i++) {
        is_foreign |= test_case->choices[i] && case_parameter(test_case->family, i)->is_foreign;
    }
    return is_foreign;
}

void case_format(const struct test_case *test_case, char text[CASE_TEXT_BYTES]) {
    int used = snprintf(text, CASE_TEXT_BYTES, "%s", test_case->family->name);
    for (size_t i = 0; i < case_parameter_count(test_case->family); i++) {
        const struct parameter *parameter = case_parameter(test_case->family, i);
        int length = 0;
        const char *value = parameter_value(parameter, test_case->choices[i], &length);
        if (test_case->choices[i]) {
            const char separator = strchr(text, ':') ? ',' : ':';
            used += snprintf(text + used, CASE_TEXT_BYTES - used, "%c%s=%.*s", separator, parameter->name,
                             length, value);
        }
    }
}

static bool parse_value(const struct parameter *parameter, const char *text, uint8_t *choice,
                        struct error *error) {
    for (*choice = 0; *choice < parameter_value_count(parameter); ++*choice) {
        int length = 0;
        const char *listed = parameter_value(parameter, *choice, &length);
        if (is_word(text, listed, length)) {
            return true;
        }
    }
    return error_set(error, "%s is '%s'; it takes one of: %s", parameter->name, text, parameter->values);
}

bool case_parse(const char *text, struct test_case *test_case, struct error *error) {
    struct spec spec;
    if (!spec_parse(text, &spec, error)) {
        return false;
    }
    const struct family *family = family_named(spec.op);
    *test_case = (struct test_case){family};
    if (!family) {
        return error_set(error, "there are no cases for '%s'; scoria check --list shows the ops", spec.op);
    }
    for (size_t i = 0; i < case_parameter_count(family); i++) {
        const struct parameter *parameter = case_parameter(family, i);
        const char *value = spec_value(&spec, parameter->name, NULL);
        if (value && !parse_value(parameter, value, &test_case->choices[i], error)) {
            return false;
        }
    }
    const char *key = spec_unread_key(&spec);
    return !key ||
           error_set(error, "%s has no parameter '%s', or it is repeated; scoria check --list shows them",
                     family->name, key);
}

static size_t index_of(const struct family *family, const char *name) {
    size_t index = 0;
    while (strcmp(case_parameter(family, index)->name, name) != 0) {
        index++;
        GGML_ASSERT(index < case_parameter_count(family));
    }
    return index;
}

int given_choice(const struct graph_builder *builder, const char *name) {
    return builder->test_case->choices[index_of(builder->test_case->family, name)];
}

static const char *given_word(const struct graph_builder *builder, const char *name,
                              char word[SPEC_WORD_BYTES]) {
    const struct family *family = builder->test_case->family;
    int length = 0;
    const char *value =
        parameter_value(case_parameter(family, index_of(family, name)), given_choice(builder, name), &length);
    (void)snprintf(word, SPEC_WORD_BYTES, "%.*s", length, value);
    return word;
}

float given_number(const struct graph_builder *builder, const char *name) {
    char word[SPEC_WORD_BYTES];
    return strtof(given_word(builder, name, word), NULL);
}

int64_t given_integer(const struct graph_builder *builder, const char *name) {
    return (int64_t)given_number(builder, name);
}

enum ggml_type given_type(const struct graph_builder *builder, const char *name) {
    char word[SPEC_WORD_BYTES];
    enum ggml_type type = GGML_TYPE_F32;
    GGML_ASSERT(spec_find_type(given_word(builder, name, word), &type));
    return type;
}

bool case_is_in_ggml(const struct test_case *test_case) {
    const struct family *family = test_case->family;
    char word[SPEC_WORD_BYTES];
    enum ggml_type type = GGML_TYPE_F32;
    return op_number(family->op) >= 0 &&
           (strcmp(family->parameters->name, "type") != 0 ||
            spec_find_type(given_word(&(struct graph_builder){.test_case = test_case}, "type", word), &type));
}

enum case_layout given_layout(const struct graph_builder *builder) {
    static const enum case_layout layouts[] = {LAYOUT_CONTIGUOUS, LAYOUT_SPACED_PLANES, LAYOUT_PERMUTED};
    return layouts[given_choice(builder, "layout")];
}

struct ggml_tensor *given_expert_ids(struct graph_builder *builder) {
    const int64_t experts = given_integer(builder, "experts"), tokens = given_integer(builder, "tokens");
    struct ggml_tensor *ranking =
        INPUT(builder, {experts, tokens}, GGML_TYPE_I32, .most = (float)experts - 1, .fill = FILL_DISTINCT);
    return ggml_view_2d(builder->context, ranking, given_integer(builder, "used"), tokens, ranking->nb[1], 0);
}

bool case_has_unknown_mode(const struct test_case *test_case) {
    return test_case->family->op != OP_NONE && test_case->choices[index_of(test_case->family, "unknown")];
}

bool case_build_graph(struct graph_builder *builder, const struct test_case *test_case, uint64_t seed,
                      struct error *error) {
    if (!case_init(&builder->seeded, seed, error)) {
        return false;
    }
    builder->context = builder->seeded.context;
    builder->test_case = test_case;
    struct ggml_tensor *node = case_is_in_ggml(test_case) ? test_case->family->build(builder) : NULL;
    enum {
        NONE,
        SOURCE,
        WORD
    } unknown = case_has_unknown_mode(test_case) ? given_choice(builder, "unknown") : NONE;
    // The rotations use every word.
    if (!node || (unknown == WORD && (tensor_op(node) == OP_ROPE || tensor_op(node) == OP_ROPE_BACK))) {
        return false;
    }
    if (unknown == SOURCE) {
        node->src[UNUSED_SOURCE] = INPUT(builder, {1});
    } else if (unknown == WORD) {
        node->op_params[UNUSED_WORD] = 1;
    }
    case_output(&builder->seeded, node);
    return true;
}
