// Hyper-connections as their definitions read, in float64, for one token. Arrays are packed, fastest
// dimension first.
#pragma once

#include <stddef.h>

#define HYPER_REFERENCE_STREAMS 4
#define HYPER_REFERENCE_MIXES 24

struct hyper_site {
    size_t width;
    const double *projection; // [width, 4, 24]
    const double *scales;     // [3]: of the PRE gates, the POST gates and the logits
    const double *biases;     // [24]
    double norm_epsilon, epsilon;
    int rounds;
};

// What a site derives from the streams.
struct hyper_weights {
    double pre[HYPER_REFERENCE_STREAMS], post[HYPER_REFERENCE_STREAMS];
    double mixing[HYPER_REFERENCE_STREAMS * HYPER_REFERENCE_STREAMS]; // [to, from]
};

// Turns logits [4, 4] into DSV4_HC_COMB's matrix, in place.
void hyper_comb_reference(double *matrix, double epsilon, int rounds);
// `streams` is [width, count]. Exactly one of `weights` [count] and `gates` [width, count] is given.
void hyper_pre_reference(size_t width, size_t count, const double *streams, const double *weights,
                         const double *gates, double scale, double *result);
// `mixing` [count, count] may be NULL.
void hyper_post_reference(size_t width, size_t count, const double *update, const double *streams,
                          const double *gates, const double *mixing, double *result);
struct hyper_weights hyper_site_reference(const struct hyper_site *site, const double *streams);
