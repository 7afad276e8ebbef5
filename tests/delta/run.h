// Runs a sample through GATED_DELTA_NET with one variant forced, and checks it against float64.
#pragma once

#include "delta/sample.h"
#include "ops/table.h"
#include "support/variants.h"

#define MAX_SEQUENCES 4

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
#define FOR_EACH_VARIANT(each)                               \
    for (const struct variant *each = delta_family.variants; \
         each < delta_family.variants + delta_family.variant_count; each++)
// NOLINTEND(bugprone-macro-parentheses)

// PERMUTED has tokens before heads and gaps between rows. UNALIGNED has odd gaps and an odd offset.
enum spacing { PACKED, PERMUTED, UNALIGNED };

struct operands {
    const struct sample *sample;
    enum spacing spacing;
    float rows[MAX_SEQUENCES];
};

// A scene's builder, whose parameters are a struct operands.
void build_node(struct scene *scene);
// The caller frees the node's result.
float *run_sample(const struct sample *sample, enum spacing spacing, const char *variant);
// The outputs and each snapshot.
void check_result(const struct sample *sample, const float *result);
// Of all the results checked so far.
void print_worst_errors(void);
