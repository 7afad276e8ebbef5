#include "check/case.h"

#include <stdio.h>
#include <string.h>

#include "base/random.h"

#define SELDOM_ONE_IN 4

size_t case_parameter_count(const struct family *family) {
    size_t count = 0;
    while (family->parameters[count].name) {
        count++;
    }
    return count + 1;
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
        const int64_t last = (int64_t)parameter_value_count(parameter) - 1;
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
    int used = snprintf(text, CASE_TEXT_BYTES, "%s", ggml_op_name(test_case->family->op));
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

static bool parse_value(const struct parameter *parameter, const char *text, int length, uint8_t *choice,
                        struct error *error) {
    for (*choice = 0; *choice < parameter_value_count(parameter); ++*choice) {
        int listed_length = 0;
        const char *listed = parameter_value(parameter, *choice, &listed_length);
        if (listed_length == length && strncmp(listed, text, length) == 0) {
            return true;
        }
    }
    return error_set(error, "%s is '%.*s'; it takes one of: %s", parameter->name, length, text,
                     parameter->values);
}

// "name=value", up to a comma.
static bool parse_setting(const char *text, struct test_case *test_case, struct error *error) {
    const size_t length = strcspn(text, "=,");
    for (size_t i = 0; i < case_parameter_count(test_case->family); i++) {
        const struct parameter *parameter = case_parameter(test_case->family, i);
        if (is_word(parameter->name, text, length)) {
            const char *value = text + length + (text[length] == '=');
            return parse_value(parameter, value, (int)strcspn(value, ","), &test_case->choices[i], error);
        }
    }
    return error_set(error, "%s has no parameter '%.*s'; scoria check --list shows them",
                     ggml_op_name(test_case->family->op), (int)length, text);
}

bool case_parse(const char *text, struct test_case *test_case, struct error *error) {
    const size_t length = strcspn(text, ":");
    *test_case = (struct test_case){families};
    while (test_case->family->build && !is_word(ggml_op_name(test_case->family->op), text, length)) {
        test_case->family++;
    }
    if (!test_case->family->build) {
        return error_set(error, "there are no cases for '%.*s'; scoria check --list shows the ops",
                         (int)length, text);
    }
    bool ok = true;
    for (text += length; ok && *text; text += 1 + strcspn(text + 1, ",")) {
        ok = parse_setting(text + 1, test_case, error);
    }
    return ok;
}
