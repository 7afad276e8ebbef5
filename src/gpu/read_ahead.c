#include "gpu/read_ahead.h"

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

bool read_ahead_find(struct read_ahead *ahead, struct range read, uint64_t *offset) {
    *offset = 0;
    for (size_t i = 0; ahead->cycles && i < ahead->cycle_reads; *offset += ahead->cycle[i++].bytes) {
        const uint64_t distance = read.address - ahead->cycle[i].address;
        if (read.bytes == ahead->cycle[i].bytes && distance % ahead->stride == 0 &&
            distance / ahead->stride < ahead->cycles) {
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

bool read_ahead_guess(struct read_ahead *ahead, struct range read, uint64_t buffer_bytes, uint64_t room) {
    remember(ahead, read);
    const size_t period = ahead->cycle_reads = find_period(ahead);
    const uint64_t most_reads = min_u64(GROWTH * (ahead->hits + LEAST_PROOF), MOST_READS);
    ahead->cycles = ahead->cycle_bytes = ahead->hits = 0;
    if (period == 0) {
        return false;
    }
    ahead->stride = advance(ahead, 0, period);
    uint64_t end = 0;
    for (size_t i = 0; i < period; i++) {
        ahead->cycle[i] = read_of_age(ahead, period - i);
        ahead->cycle[i].address += ahead->stride;
        ahead->cycle_bytes += ahead->cycle[i].bytes;
        end = max_u64(end, ahead->cycle[i].address + ahead->cycle[i].bytes);
    }
    if (end <= buffer_bytes) {
        ahead->cycles = min_u64(min_u64(most_reads / period, room / ahead->cycle_bytes),
                                (buffer_bytes - end) / ahead->stride + 1);
    }
    return ahead->cycles > 0;
}
