// A case is an op and one of the listed values for each of its parameters.
#pragma once

#include "base/error.h"
#include "ggml.h"

#define CASE_MAX_PARAMETERS 14
#define CASE_TEXT_BYTES 320

struct parameter {
    const char *name;
    const char *values; // separated by spaces, the simplest first
    enum { DRAWN_EVENLY, DRAWN_SELDOM, DRAWN_NEVER } drawn;
    bool is_foreign; // stock llama.cpp emits only its first value
};

struct builder;
// Returns the node, or NULL if the values do not go together.
typedef struct ggml_tensor *case_build(struct builder *builder);

struct family {
    enum ggml_op op;
    int case_count;
    case_build *build;
    // Up to a NULL name. The first takes each of its values in turn.
    const struct parameter *parameters;
};

// Up to one without a builder.
extern const struct family families[];

struct test_case {
    const struct family *family;
    uint8_t choices[CASE_MAX_PARAMETERS]; // indices into the values
};

// Every family has one more parameter after its own, `unknown`, which sets a source or a word with no
// meaning.
size_t case_parameter_count(const struct family *family);
const struct parameter *case_parameter(const struct family *family, size_t index);

size_t parameter_value_count(const struct parameter *parameter);
// The value ends at a space or at the end of the string.
const char *parameter_value(const struct parameter *parameter, size_t choice, int *length);

struct test_case case_draw(const struct family *family, size_t turn, uint64_t *random);
bool case_is_foreign(const struct test_case *test_case);

// "OP:name=value,...", without the parameters that have their first value.
void case_format(const struct test_case *test_case, char text[CASE_TEXT_BYTES]);
bool case_parse(const char *text, struct test_case *test_case, struct error *error);
