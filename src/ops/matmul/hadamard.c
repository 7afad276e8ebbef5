// A matmul with a normalised Hadamard matrix, as a fast transform that never reads the matrix.
#include "ops/matmul/hadamard.h"

#include <math.h>

#include "ops/matmul/kernels.h"
#include "shaders.h"

#define PART_THREADS 128
#define MAX_PARTS 32

bool hadamard_emit(struct builder *builder, const struct matmul *matmul) {
    const struct view views[] = {view_of(matmul->result), view_of(matmul->input)};
    const uint64_t size = views[1].extent[0], parts = divide_up(size / 4, PART_THREADS);
    if (views[0].extent[0] != size || size != power_of_two_at_least(size) || parts > MAX_PARTS ||
        views_width(views, COUNT_OF(views)) != 4 || size < 4) {
        return false;
    }
    hadamard_arguments arguments = {.result = bind_view(builder, ACCESS_WRITE, &views[0]),
                                    .source = bind_view(builder, ACCESS_READ, &views[1]),
                                    .scale = 1 / sqrtf((float)size)};
    struct dispatch dispatch = {
        .kernel = {&shader_hadamard, .constants = {[HADAMARD_SOURCE_TYPE_CONSTANT] = views[1].type,
                                                   [HADAMARD_ROW_THREADS_CONSTANT] = size / 4 / parts,
                                                   [HADAMARD_PARTS_CONSTANT] = parts}},
        WITH_ARGUMENTS(arguments)};
    const uint64_t extent[] = {size / parts, views[0].extent[1], views[0].extent[2], views[0].extent[3]};
    arguments.shape = walk_elements(builder, extent, 4, &dispatch);
    builder_emit(builder, &dispatch);
    return true;
}
