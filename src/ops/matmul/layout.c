#include "ops/matmul/layout.h"

#include <pthread.h>

#include "kernel/builder.h"
#include "ops/matmul/probe_layout.h"
#include "shaders.h"

#define MAX_LANES 128

typedef uint32_t lane_record[PROBE_RECORD_WORDS];

static bool run_probe(struct gpu_device *device, lane_record *records) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    const uint64_t bytes = caps->limits.subgroup_size * sizeof(lane_record);
    struct error error = {0};
    struct gpu_buffer *buffer =
        gpu_device_open(device, &error) ? gpu_buffer_create(device, GPU_MEMORY_DEVICE, bytes, &error) : NULL;
    if (!buffer) {
        return false;
    }
    const probe_layout_arguments arguments = {gpu_buffer_range(buffer).address};
    struct gpu_launch launch = {
        .kernel = {&shader_probe_layout, caps->limits.subgroup_size, {MATRIX_SHAPE_CONSTANTS(caps)}},
        .grid = {1, 1, 1},
        .argument_bytes = sizeof arguments};
    memcpy(launch.arguments, &arguments, sizeof arguments);
    struct gpu_program *program = gpu_program_create(device, &launch, 1, false, &error);
    const bool ok = program && gpu_program_run(program, &error) &&
                    gpu_download(records, (struct gpu_span){buffer, 0}, bytes);
    gpu_program_destroy(program);
    gpu_buffer_destroy(buffer);
    return ok;
}

static bool fits(const struct gpu_caps *caps, lane_record *records, const struct tile_layout *layout) {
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

// All zero if none fits.
static struct tile_layout find_layout(struct gpu_device *device) {
    const struct gpu_caps *caps = gpu_device_caps(device);
    lane_record records[MAX_LANES];
    if (caps->limits.subgroup_size > MAX_LANES || !run_probe(device, records)) {
        return (struct tile_layout){0};
    }
    for (uint32_t parts = 1; parts <= 4; parts *= 2) {
        for (uint32_t row_lanes = 4; row_lanes <= caps->matrix.m; row_lanes *= 2) {
            for (uint32_t cluster = 2; cluster <= 16; cluster *= 2) {
                const struct tile_layout orders[] = {{parts, 1, row_lanes, parts, cluster},
                                                     {parts, row_lanes, row_lanes, 1, cluster}};
                for (size_t i = 0; i < COUNT_OF(orders); i++) {
                    if (fits(caps, records, &orders[i])) {
                        return orders[i];
                    }
                }
            }
        }
    }
    return (struct tile_layout){0};
}

bool tile_layout_of(struct gpu_device *device, struct tile_layout *layout) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct {
        uint64_t identity;
        struct tile_layout layout;
    } known[SETTINGS_MAX_DEVICES];
    static size_t known_count;

    const struct gpu_caps *caps = gpu_device_caps(device);
    const uint64_t identity = hash_mix(caps->identity, caps->limits.subgroup_size);
    pthread_mutex_lock(&lock);
    size_t i = 0;
    while (i < known_count && known[i].identity != identity) {
        i++;
    }
    if (i == known_count && known_count < COUNT_OF(known)) {
        known[known_count].identity = identity;
        known[known_count++].layout = find_layout(device);
    }
    *layout = i < known_count ? known[i].layout : (struct tile_layout){0};
    pthread_mutex_unlock(&lock);
    return layout->parts != 0;
}
