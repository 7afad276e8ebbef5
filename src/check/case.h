// The checker's cases. Each is of one family, which is an op or a fused group, and has one of the listed
// values for each of the family's parameters.
#pragma once

#include "cases/case.h"
#include "kernel/op.h"

#define CASE_MAX_PARAMETERS 14
#define CASE_TEXT_BYTES 320

struct parameter {
    const char *name;
    const char *values; // separated by spaces, the simplest first
    enum { DRAWN_EVENLY, DRAWN_SELDOM, DRAWN_NEVER } drawn;
    bool is_foreign; // stock llama.cpp emits only its first value
    uint8_t undrawn; // so many of its last values are only for fixed cases
};

struct graph_builder;
// Returns the last node, or NULL if the values do not go together. A group adds its other outputs itself.
typedef struct ggml_tensor *family_builder(struct graph_builder *builder);

struct family {
    const char *name;
    enum op op; // OP_NONE for a fused group
    int case_count;
    family_builder *build;
    // Up to a NULL name. The first takes each of its values in turn.
    const struct parameter *parameters;
};

// Up to one without a builder.
extern const struct family families[];
// Whatever the case of its letters. NULL if there is none.
const struct family *family_named(const char *name);

struct test_case {
    const struct family *family;
    uint8_t choices[CASE_MAX_PARAMETERS]; // indices into the values
};

// The family of an op has one more parameter after its own, `unknown`, which sets a source or a word with no
// meaning.
size_t case_parameter_count(const struct family *family);
const struct parameter *case_parameter(const struct family *family, size_t index);

size_t parameter_value_count(const struct parameter *parameter);
// The value ends at a space or at the end of the string.
const char *parameter_value(const struct parameter *parameter, size_t choice, int *length);

struct test_case case_draw(const struct family *family, size_t turn, uint64_t *random);
// The cases that a family has beside the drawn ones, by their index. False past the last.
bool case_fixed(const struct family *family, size_t index, struct test_case *test_case);
// Whether the running ggml has its op and its type.
bool case_is_in_ggml(const struct test_case *test_case);
bool case_is_foreign(const struct test_case *test_case);

// "OP:name=value,...", without the parameters that have their first value.
void case_format(const struct test_case *test_case, char text[CASE_TEXT_BYTES]);
bool case_parse(const char *text, struct test_case *test_case, struct error *error);

struct graph_builder {
    struct seeded_case seeded;
    struct ggml_context *context; // the seeded case's
    const struct test_case *test_case;
};

// False, with no error, if the case's values do not go together. Call case_finish on `seeded` in either case.
bool case_build_graph(struct graph_builder *builder, const struct test_case *test_case, uint64_t seed,
                      struct error *error);
// Whether the case sets a source or a word with no meaning.
bool case_has_unknown_mode(const struct test_case *test_case);

// For families, the value of one of their parameters.
int64_t given_integer(const struct graph_builder *builder, const char *name);
float given_number(const struct graph_builder *builder, const char *name);
enum ggml_type given_type(const struct graph_builder *builder, const char *name);
// Its place in the list.
int given_choice(const struct graph_builder *builder, const char *name);

// The parameter `layout`. Rows are always packed.
enum case_layout given_layout(const struct graph_builder *builder);
#define LAYOUTS {"layout", "packed gaps permuted"}
#define UNPERMUTED_LAYOUTS {"layout", "packed gaps"}
#define SCALES {"scale", "1 2e4 1e6 1e-8", DRAWN_SELDOM}

#define INPUT(builder, ...) CASE_INPUT(&(builder)->seeded, __VA_ARGS__)
// Ids by the parameters `experts`, `used` and `tokens`, as a router leaves them: the start of each token's
// ranking.
struct ggml_tensor *given_expert_ids(struct graph_builder *builder);
