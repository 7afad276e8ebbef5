#include "check/families/list.h"

#define FAMILY_ENTRY(op, count, builder, parameters) {GGML_OP_##op, count, builder, parameters},
const struct family families[] = {FAMILIES(FAMILY_ENTRY){0}};
