// Transfers of many rows, and series of reads: their bytes, and how often they wait.
#include "base/random.h"
#include "gpu/program.h"
#include "support/backends.h"
#include "support/test.h"

#define BYTES (20 * MIB) // more than two batches stage

static struct gpu_buffer *buffer;
static uint8_t *mirror, *data; // what the buffer holds, and the caller's memory
static uint64_t random_state;

static void scramble(uint8_t *bytes, uint64_t count) {
    for (uint64_t i = 0; i < count; i++) {
        bytes[i] = (uint8_t)hash_mix(random_state, i);
    }
    random_state++;
}

static int open_buffer(void **state) {
    (void)state;
    buffer = gpu_buffer_create(scoria_gpu(), GPU_MEMORY_DEVICE, BYTES, &(struct error){0});
    mirror = malloc(BYTES);
    data = malloc(BYTES);
    assert_true(buffer && mirror && data);
    scramble(mirror, BYTES);
    gpu_upload((struct gpu_span){buffer, 0}, mirror, BYTES);
    return 0;
}

static int close_buffer(void **state) {
    (void)state;
    gpu_buffer_destroy(buffer);
    free(mirror);
    free(data);
    return 0;
}

static uint64_t draw(uint64_t least, uint64_t most) {
    return (uint64_t)random_integer(&random_state, (int64_t)least, (int64_t)most);
}

static void assert_rows_were_read(const struct gpu_rows *rows) {
    for (uint64_t row = 0; row < rows->count; row++) {
        assert_true(memcmp((uint8_t *)rows->data + row * rows->data_stride,
                           mirror + rows->span.offset + row * rows->stride, rows->bytes) == 0);
    }
}

static void rows_come_back_as_they_were_written(void **state) {
    (void)state;
    static const uint64_t shapes[][2] = {{1, 3},       {7, 1000}, {3, 70000}, {MIB + 1, 11},
                                         {9 * MIB, 2}, {0, 4},    {5, 0}};
    for (size_t i = 0; i < 2 * COUNT_OF(shapes); i++) {
        const uint64_t bytes = shapes[i / 2][0], gap = i % 2 * 3;
        const struct gpu_rows rows = {{buffer, draw(0, 99)}, bytes, shapes[i / 2][1],
                                      bytes + gap,           data,  bytes + 1};
        scramble(data, rows.count * rows.data_stride);
        gpu_upload_rows(&rows);
        for (uint64_t row = 0; row < rows.count; row++) {
            memcpy(mirror + rows.span.offset + row * rows.stride, data + row * rows.data_stride, bytes);
        }
        memset(data, 0, BYTES);
        assert_true(gpu_download_rows(&rows, 1));
        assert_rows_were_read(&rows);
    }
    assert_true(gpu_download(data, (struct gpu_span){buffer, 0}, BYTES));
    assert_true(memcmp(data, mirror, BYTES) == 0);
}

static void a_batch_of_reads_waits_once(void **state) {
    (void)state;
    struct gpu_rows batch[1000];
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        const uint64_t offset = draw(0, BYTES - KIB);
        batch[i] = (struct gpu_rows){{buffer, offset}, draw(0, KIB), 1, .data = data + i * KIB};
    }
    const gpu_timeline_value before = gpu_flush(scoria_gpu());
    assert_true(gpu_download_rows(batch, COUNT_OF(batch)));
    assert_int_equal(gpu_flush(scoria_gpu()) - before, 1);
    for (size_t i = 0; i < COUNT_OF(batch); i++) {
        assert_rows_were_read(&batch[i]);
    }
}

static void read_ahead(uint64_t offset, uint64_t bytes) {
    const struct gpu_rows rows = {{buffer, offset}, bytes, 1, .data = data};
    assert_true(gpu_download_ahead(&rows));
    assert_rows_were_read(&rows);
}

// As from a transposed V whose cells lie in one, two or three ranges. The series ends at the buffer's end.
static void a_series_of_reads_waits_a_few_times(void **state) {
    (void)state;
    for (uint64_t ranges = 1; ranges <= 3; ranges++) {
        const gpu_timeline_value before = gpu_flush(scoria_gpu());
        for (uint64_t row = 0; row < BYTES; row += 2 * KIB) {
            for (uint64_t range = 0; range < ranges; range++) {
                read_ahead(row + 100 * range * range, 10 + range / 2);
            }
        }
        // The reads that show the stride, three growing guesses, and the rest of the last cycle.
        assert_int_equal(gpu_flush(scoria_gpu()) - before, (ranges + 1) + 3 + (ranges - 1));
    }
}

// Each layer has a K and a V for every stream, and one V is read.
static void a_series_with_gaps_waits_a_few_times(void **state) {
    (void)state;
    enum { LAYERS = 32, STRIDE = 32 };
    for (uint64_t rows = 256; rows <= 1024; rows *= 2) {
        for (uint64_t streams = 1; streams <= 4; streams *= 4) {
            const gpu_timeline_value before = gpu_flush(scoria_gpu());
            for (uint64_t row = 0; row < LAYERS * rows; row++) {
                const uint64_t address = STRIDE * (row / rows * 2 * streams * rows + row % rows);
                read_ahead(address, 8);
                if (rows == 512) { // a second range of cells
                    read_ahead(address + 16, 4);
                }
            }
            assert_uint_in_range(gpu_flush(scoria_gpu()) - before, 1, 10);
            gpu_upload((struct gpu_span){buffer, 0}, mirror, 4);
        }
    }
}

static void what_was_read_ahead_is_never_stale(void **state) {
    (void)state;
    for (int round = 0; round < 200; round++) {
        const uint64_t first = draw(0, 8) * 64, stride = draw(1, 2) * 64, bytes = draw(1, 2) * 48;
        for (uint64_t i = 0, count = draw(1, 8); i < count; i++) {
            read_ahead(first + i * stride, bytes);
            if (draw(0, 9) == 0) {
                scramble(mirror, 2 * KIB);
                gpu_upload((struct gpu_span){buffer, 0}, mirror, 2 * KIB);
            }
            if (draw(0, 3) == 0) {
                gpu_flush(scoria_gpu());
            }
        }
    }
}

// It runs behind every wait, as another thread's program might.
static struct gpu_program *intruder;

// NOLINTBEGIN(bugprone-reserved-identifier,misc-use-internal-linkage): the linker's --wrap fixes these names
bool __real_gpu_finish(struct gpu_device *device);

bool __wrap_gpu_finish(struct gpu_device *device) {
    return __real_gpu_finish(device) && (!intruder || gpu_program_run(intruder, &(struct error){0}));
}
// NOLINTEND(bugprone-reserved-identifier,misc-use-internal-linkage)

// A program takes on the small downloads that follow it. The validation layer knows which buffers are in use.
static void no_program_reads_back_from_a_freed_buffer(void **state) {
    (void)state;
    struct gpu_program *program = gpu_program_create(scoria_gpu(), NULL, 0, false, &(struct error){0});
    struct gpu_buffer *brief = gpu_buffer_create(scoria_gpu(), GPU_MEMORY_DEVICE, KIB, &(struct error){0});
    assert_true(program && brief && gpu_program_run(program, &(struct error){0}));
    assert_true(gpu_download(data, (struct gpu_span){brief, 0}, KIB));
    intruder = program;
    gpu_buffer_destroy(brief);
    intruder = NULL;
    gpu_program_destroy(program);
    assert_true(gpu_finish(scoria_gpu()));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_come_back_as_they_were_written),
        cmocka_unit_test(a_batch_of_reads_waits_once),
        cmocka_unit_test(a_series_of_reads_waits_a_few_times),
        cmocka_unit_test(what_was_read_ahead_is_never_stale),
        cmocka_unit_test(no_program_reads_back_from_a_freed_buffer),
        cmocka_unit_test(a_series_with_gaps_waits_a_few_times),
    };
    return cmocka_run_group_tests(tests, open_buffer, close_buffer);
}
