#include "check/families/list.h"

#define OP_ENTRY(op, count, builder, parameters) {#op, OP_##op, count, builder, parameters},
#define GROUP_ENTRY(name, count, builder, parameters) {#name, OP_NONE, count, builder, parameters},
const struct family families[] = {OP_FAMILIES(OP_ENTRY) FUSED_FAMILIES(GROUP_ENTRY){0}};
