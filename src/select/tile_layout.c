#include "select/tile_layout.h"

#include <stdio.h>

#include "base/log.h"
#include "kernel/builder.h"
#include "select/probe_layout.h"
#include "select/tuning_cache.h"
#include "shaders.h"

#define MAX_LANES 128
#define CACHE_KEY "tile-layout"

typedef uint32_t lane_record[PROBE_RECORD_WORDS];

static bool run_probe(struct gpu_device *device, struct gpu_launch *launch, lane_record *records,
                      struct error *error) {
    const uint64_t bytes = launch->kernel.threads * sizeof(lane_record);
    struct gpu_buffer *buffer = gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, error);
    if (!buffer) {
        return false;
    }
    const probe_layout_arguments arguments = {gpu_buffer_range(buffer).address};
    memcpy(launch->arguments, &arguments, sizeof arguments);
    struct gpu_program *program = gpu_program_create(device, launch, 1, false, error);
    const bool ok = program && gpu_program_run(program, error) &&
                    (gpu_download(records, (struct gpu_span){buffer, 0}, bytes) || gpu_check(device, error));
    gpu_program_destroy(program);
    gpu_buffer_destroy(buffer);
    return ok;
}

static bool fits(const struct gpu_caps *caps, lane_record *records, const struct gpu_tile_layout *layout) {
    const uint32_t k_a_lane = caps->matrix.k / layout->parts;
    const uint32_t rows_a_lane = caps->matrix.m / layout->row_lanes;
    const uint32_t length = k_a_lane * rows_a_lane;
    if (layout->cluster > k_a_lane || length >= PROBE_RECORD_WORDS) {
        return false;
    }
    uint64_t covered = 0; // a bit for each pair of part and row
    for (uint32_t lane = 0; lane < caps->limits.subgroup_size; lane++) {
        const uint32_t part = lane / layout->part_stride % layout->parts;
        const uint32_t first_row = lane / layout->row_stride % layout->row_lanes;
        covered |= 1ULL << (first_row * layout->parts + part);
        for (uint32_t element = 0; element < length; element++) {
            const uint32_t row = first_row + layout->row_lanes * (element / k_a_lane);
            const uint32_t i = element % k_a_lane;
            const uint32_t k =
                (i / layout->cluster * layout->parts + part) * layout->cluster + i % layout->cluster;
            if (records[lane][0] != length || records[lane][1 + element] != 16 * row + k) {
                return false;
            }
        }
    }
    return covered == UINT64_MAX >> (64 - layout->parts * layout->row_lanes);
}

// All zero if none fits. That includes Intel's, with 8 parts: a lane holds a word of four or eight rows
// there, and has no registers to decode as many.
static struct gpu_tile_layout match_layout(const struct gpu_caps *caps, lane_record *records) {
    for (uint32_t parts = 1; parts <= 4; parts *= 2) {
        for (uint32_t row_lanes = 4; row_lanes <= caps->matrix.m; row_lanes *= 2) {
            for (uint32_t cluster = 2; cluster <= 16; cluster *= 2) {
                const struct gpu_tile_layout orders[] = {{parts, 1, row_lanes, parts, cluster},
                                                         {parts, row_lanes, row_lanes, 1, cluster}};
                for (size_t i = 0; i < COUNT_OF(orders); i++) {
                    if (fits(caps, records, &orders[i])) {
                        return orders[i];
                    }
                }
            }
        }
    }
    return (struct gpu_tile_layout){0};
}

// The cache holds the five numbers, each followed by a comma.
static bool load_layout(const struct gpu_caps *caps, struct gpu_tile_layout *layout) {
    char text[TUNING_VALUE_BYTES], *next = text;
    if (!tuning_cache_find(caps, CACHE_KEY, text)) {
        return false;
    }
    uint32_t *const fields[] = {&layout->parts, &layout->part_stride, &layout->row_lanes, &layout->row_stride,
                                &layout->cluster};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        *fields[i] = (uint32_t)strtoul(next, &next, 10);
        next += *next == ',';
    }
    return true;
}

bool tile_layout_find(struct gpu_device *device, struct gpu_tile_layout *layout, struct error *error) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    *layout = (struct gpu_tile_layout){0};
    if (caps->limits.subgroup_size > MAX_LANES || load_layout(caps, layout)) {
        return true;
    }
    struct gpu_launch launch = {
        .kernel = {&shader_probe_layout, caps->limits.subgroup_size, {MATRIX_SHAPE_CONSTANTS(caps)}},
        .grid = {1, 1, 1},
        .argument_bytes = sizeof(probe_layout_arguments)};
    struct error cause = {0};
    if (gpu_compile(device, &launch, 1, &cause) == GPU_REFUSED) {
        log_line(LOG_DEBUG, "the tile layout of %s is not known: %s", caps->name, cause.text);
        return true;
    }
    lane_record records[MAX_LANES];
    if (!run_probe(device, &launch, records, error)) {
        return false;
    }
    *layout = match_layout(caps, records);
    char text[TUNING_VALUE_BYTES];
    (void)snprintf(text, sizeof text, "%u,%u,%u,%u,%u,", layout->parts, layout->part_stride,
                   layout->row_lanes, layout->row_stride, layout->cluster);
    tuning_cache_store(caps, CACHE_KEY, text);
    return true;
}
