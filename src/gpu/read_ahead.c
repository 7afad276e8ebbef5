#include "gpu/read_ahead.h"

#include <string.h>

// A fetched range costs about a thirtieth of a round trip. So a guess may be that many times as long as the
// last one has proved useful, and a wrong one costs little.
#define GROWTH 32
#define LEAST_PROOF 3 // the reads that show a stride
#define MOST_READS 65536

static void remember(struct read_ahead *ahead, struct range read) {
    ahead->history[ahead->seen++ % READ_AHEAD_HISTORY] = read;
}

// The latest read has the age 0.
static struct range read_of_age(const struct read_ahead *ahead, size_t age) {
    return ahead->history[(ahead->seen - 1 - age) % READ_AHEAD_HISTORY];
}

// Whether the read is the cycle's nth, some strides away.
static bool is_in_step(const struct read_ahead *ahead, size_t nth, struct range read) {
    return read.bytes == ahead->cycle[nth].bytes &&
           (read.address - ahead->cycle[nth].address) % ahead->stride == 0;
}

bool read_ahead_find(struct read_ahead *ahead, struct range read, uint64_t *offset) {
    *offset = 0;
    for (size_t i = 0; ahead->cycles && i < ahead->cycle_reads; *offset += ahead->cycle[i++].bytes) {
        const uint64_t distance = read.address - ahead->cycle[i].address;
        if (is_in_step(ahead, i, read) && distance / ahead->stride < ahead->cycles) {
            *offset += distance / ahead->stride * ahead->cycle_bytes;
            ahead->hits++;
            remember(ahead, read);
            return true;
        }
    }
    return false;
}

// How far a read lies beyond the one `period` before it; 0 unless they have the same size.
static uint64_t advance(const struct read_ahead *ahead, size_t age, size_t period) {
    const struct range later = read_of_age(ahead, age), earlier = read_of_age(ahead, age + period);
    return later.bytes == earlier.bytes && later.address > earlier.address ? later.address - earlier.address
                                                                           : 0;
}

// 0 unless the last two reads have both advanced alike.
static size_t find_period(const struct read_ahead *ahead) {
    for (size_t period = 1; period + 2 <= min_u64(ahead->seen, READ_AHEAD_HISTORY); period++) {
        if (advance(ahead, 0, period) && advance(ahead, 0, period) == advance(ahead, 1, period)) {
            return period;
        }
    }
    return 0;
}

// Makes the latest reads the cycle, one stride further on. It is empty if they show no stride.
static void start_series(struct read_ahead *ahead) {
    const size_t period = ahead->cycle_reads = find_period(ahead);
    ahead->stride = period ? advance(ahead, 0, period) : 0;
    for (size_t i = 0; i < period; i++) {
        ahead->cycle[i] = read_of_age(ahead, period - i);
        ahead->cycle[i].address += ahead->stride;
    }
}

// From one layer's V to the next, the reads leap by a multiple of their stride. This moves the cycle there.
static bool resume_series(struct read_ahead *ahead, struct range read) {
    const size_t period = ahead->cycle_reads;
    for (size_t first = 0; ahead->hits > 0 && first < period; first++) {
        const uint64_t distance = read.address - ahead->cycle[first].address;
        if (read.address > ahead->cycle[first].address && is_in_step(ahead, first, read)) {
            struct range moved[READ_AHEAD_HISTORY];
            for (size_t i = 0; i < period; i++) {
                moved[i] = ahead->cycle[(first + i) % period];
                moved[i].address += distance + (first + i) / period * ahead->stride;
            }
            memcpy(ahead->cycle, moved, period * sizeof *moved);
            return true;
        }
    }
    return false;
}

bool read_ahead_guess(struct read_ahead *ahead, struct range read, uint64_t buffer_bytes, uint64_t room) {
    remember(ahead, read);
    if (!resume_series(ahead, read)) {
        start_series(ahead);
    }
    const uint64_t most_reads = min_u64(GROWTH * (ahead->hits + LEAST_PROOF), MOST_READS);
    ahead->cycles = ahead->cycle_bytes = ahead->hits = 0;
    uint64_t end = 0;
    for (size_t i = 0; i < ahead->cycle_reads; i++) {
        ahead->cycle_bytes += ahead->cycle[i].bytes;
        end = max_u64(end, ahead->cycle[i].address + ahead->cycle[i].bytes);
    }
    if (ahead->cycle_bytes > 0 && ahead->stride > 0 && end <= buffer_bytes) {
        ahead->cycles = min_u64(min_u64(most_reads / ahead->cycle_reads, room / ahead->cycle_bytes),
                                (buffer_bytes - end) / ahead->stride + 1);
    }
    return ahead->cycles > 0;
}
