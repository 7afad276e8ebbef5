#include "cases/hyper.h"

#include <math.h>

static const size_t STREAMS = HYPER_REFERENCE_STREAMS;

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

// Divides each line by its sum plus epsilon. A line's entries are `along` apart, and the lines `across`.
static void normalise(double *matrix, size_t along, size_t across, double epsilon) {
    for (double *line = matrix; line < matrix + STREAMS * across; line += across) {
        double sum = epsilon;
        for (size_t i = 0; i < STREAMS; i++) {
            sum += line[i * along];
        }
        for (size_t i = 0; i < STREAMS; i++) {
            line[i * along] /= sum;
        }
    }
}

void hyper_comb_reference(double *matrix, double epsilon, int rounds) {
    for (double *line = matrix; line < matrix + STREAMS * STREAMS; line += STREAMS) {
        const double largest = fmax(fmax(line[0], line[1]), fmax(line[2], line[3]));
        for (size_t to = 0; to < STREAMS; to++) {
            line[to] = exp(line[to] - largest);
        }
    }
    normalise(matrix, 1, STREAMS, 0);
    for (size_t i = 0; i < STREAMS * STREAMS; i++) {
        matrix[i] += epsilon;
    }
    normalise(matrix, STREAMS, 1, epsilon);
    for (int round = 1; round < rounds; round++) {
        normalise(matrix, 1, STREAMS, epsilon);
        normalise(matrix, STREAMS, 1, epsilon);
    }
}

void hyper_pre_reference(size_t width, size_t count, const double *streams, const double *weights,
                         const double *gates, double scale, double *result) {
    for (size_t i = 0; i < width; i++) {
        double sum = 0;
        for (size_t stream = 0; stream < count; stream++) {
            const size_t place = stream * width + i;
            sum += streams[place] * (weights ? weights[stream] : sigmoid(gates[place]));
        }
        result[i] = scale * sum;
    }
}

void hyper_post_reference(size_t width, size_t count, const double *update, const double *streams,
                          const double *gates, const double *mixing, double *result) {
    for (size_t to = 0; to < count; to++) {
        for (size_t i = 0; i < width; i++) {
            double sum = update[i] * gates[to];
            for (size_t from = 0; from < count; from++) {
                sum += streams[from * width + i] * (mixing ? mixing[from * count + to] : from == to);
            }
            result[to * width + i] = sum;
        }
    }
}

static double dot(const double *a, const double *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

struct hyper_weights hyper_site_reference(const struct hyper_site *site, const double *streams) {
    const size_t depth = STREAMS * site->width;
    const double norm = sqrt(dot(streams, streams, depth) / (double)depth + site->norm_epsilon);
    struct hyper_weights weights;
    for (size_t row = 0; row < HYPER_REFERENCE_MIXES; row++) {
        const size_t part = row < 2 * STREAMS ? row / STREAMS : 2;
        const double mix = dot(site->projection + row * depth, streams, depth) / norm;
        const double logit = mix * site->scales[part] + site->biases[row];
        if (part == 0) {
            weights.pre[row] = sigmoid(logit) + site->epsilon;
        } else if (part == 1) {
            weights.post[row - STREAMS] = 2 * sigmoid(logit);
        } else {
            weights.mixing[row - 2 * STREAMS] = logit;
        }
    }
    hyper_comb_reference(weights.mixing, site->epsilon, site->rounds);
    return weights;
}
