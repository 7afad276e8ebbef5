// A tensor's layout as a plain value, which a lowering may cut, merge and retype.
#pragma once

#include "kernel/builder.h"

struct view {
    enum ggml_type type;
    uint64_t address;
    uint64_t extent[4]; // dimension 0 counts blocks if the type has them
    uint64_t stride[4]; // in bytes
};

struct view view_of(const struct value *value);
// A contiguous array at `address`.
struct view view_packed(enum ggml_type type, uint64_t address, const uint64_t extent[4]);

uint64_t view_elements(const struct view *view);
struct range view_range(const struct view *view);
// A dimension of extent 1 gets stride 0, so any index broadcasts it.
strided view_strided(const struct view *view);
// The same, as an operand of the next dispatch.
strided bind_view(struct builder *builder, enum access access, const struct view *view);
// For an operand of which a thread reads only the elements at the indices that it then writes. If it is laid
// out like the result, the two may share their bytes.
strided bind_elementwise(struct builder *builder, const struct view *operand, const struct view *result);
// Whether rows are packed and each starts at a multiple of `bytes`. This must never decide a decline.
bool view_rows_aligned(const struct view *view, uint64_t bytes);

// Merges neighbouring dimensions and drops those of extent 1, wherever that means the same for every view.
// The first has the whole shape; the others may repeat to fill it.
void views_coalesce(struct view *views, int count);
// 4 if all of them can be accessed four neighbours at a time, else 1. Any but the first may have one column.
uint32_t views_width(const struct view *views, int count);
