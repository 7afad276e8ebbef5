#ifndef SCORIA_OPS_SUM_H
#define SCORIA_OPS_SUM_H

#include "ops/walk.h"

SHARED_STRUCT(sum_arguments) {
    walk shape; // the source's
    strided result, source;
    f32 divided_by;
    u32 padding;
};

#ifndef VULKAN
#endif

#endif
