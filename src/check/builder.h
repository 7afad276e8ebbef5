// Makes a case's node, with seeded operands in host memory.
#pragma once

#include "base/random.h"
#include "check/case.h"
#include "host/version.h"

struct builder {
    const struct test_case *test_case;
    struct ggml_context *context;
    uint64_t seed, random;
    void *blocks[GGML_MAX_SRC]; // behind the operands
    size_t block_count;
};

// NULL if the case's values do not go together. Call builder_finish in either case.
struct ggml_tensor *builder_run(struct builder *builder, const struct test_case *test_case, uint64_t seed);
void builder_finish(struct builder *builder);

// For families, the value of one of their parameters.
int64_t given_integer(const struct builder *builder, const char *name);
float given_number(const struct builder *builder, const char *name);
enum ggml_type given_type(const struct builder *builder, const char *name);
// Its place in the list.
int given_choice(const struct builder *builder, const char *name);

// In the order of their parameters' values.
enum spacing { SPACING_PACKED, SPACING_GAPS, SPACING_PERMUTED };
#define LAYOUTS {"layout", "packed gaps permuted"}
#define UNPERMUTED_LAYOUTS {"layout", "packed gaps"}
#define SCALES {"scale", "1 2e4 1e6 1e-8", DRAWN_SELDOM}

struct operand {
    int64_t ne[GGML_MAX_DIMS]; // a 0 counts as 1
    enum ggml_type type;       // f32 unless given
    enum spacing spacing;      // rows are always packed, and the gaps between them hold NaN
    float least, most;         // -1 and 1 unless given
    bool is_distinct;          // a row holds different integers, from 0 up to `most`
};

struct ggml_tensor *builder_operand(struct builder *builder, struct operand operand);
#define OPERAND(builder, ...) builder_operand(builder, (struct operand){__VA_ARGS__})

// As the case's `layout` says.
enum spacing given_spacing(const struct builder *builder);
