#version 460
// A row of the result is the sum, in their order, of the source's rows that have its index. Each subgroup searches
// the indices for itself.
#include "ops/backward/backward.h"
#define ARGUMENTS get_rows_back_arguments
#include "kernel/glsl/kernel.glsl"
#include "kernel/glsl/element.glsl"
#include "kernel/glsl/index_report.glsl"

layout(constant_id = GET_ROWS_BACK_TYPE_CONSTANT) const uint TYPE = ELEMENT_F32;

void main() {
    const uint row = GROUP.y, column = GROUP.x * THREADS + THREAD;
    float sum = 0;
    for (uint first = 0; first < args.count; first += SUBGROUP_SIZE) {
        const uint index = load_u32(args.indices + min(first + LANE, args.count - 1) * args.index_stride);
        if (index >= args.rows && row == 0) {
            report_index(args.index_report, index, args.rows);
        }
        const uvec4 matches = subgroupBallot(first + LANE < args.count && index == row);
        FOR(word, (SUBGROUP_SIZE + 31) / 32) {
            for (uint bits = matches[word]; bits != 0; bits &= bits - 1) {
                const uint match = min(first + 32 * word + findLSB(bits), args.count - 1);
                sum += load_element(TYPE, address_of(args.source, uvec4(min(column, args.columns - 1), match, 0, 0)));
            }
        }
    }
    if (column < args.columns) {
        store_f32(address_of(args.result, uvec4(column, row, 0, 0)), sum);
    }
}
