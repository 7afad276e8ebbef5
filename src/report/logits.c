#include "report/logits.h"

#include <math.h>

#include "cases/elements.h"

// A backend may also round activations to int8, or sums to f16.
#define LEAST_TOLERANCE 0.02
#define NOISE_FACTOR 3
// Unrelated logits are 1.41 apart, and zeros are 1 from any.
#define MOST_TOLERANCE 1

static size_t likeliest(const float *row, size_t width) {
    size_t best = 0;
    for (size_t i = 1; i < width; i++) {
        best = row[i] > row[best] ? i : best;
    }
    return best;
}

// A model may rule a token out with minus infinity.
static float row_distance(const float *row, const float *reference, size_t width) {
    double sum = 0, squares = 0, error = 0, count = 0;
    for (size_t i = 0; i < width; i++) {
        if (isfinite(reference[i])) {
            sum += reference[i];
            squares += (double)reference[i] * reference[i];
            error += ((double)row[i] - reference[i]) * ((double)row[i] - reference[i]);
            count++;
        }
    }
    return !isfinite(error) || count == 0 ? INFINITY
           : error == 0                   ? 0
                                          : (float)sqrt(error / (squares - sum * sum / count));
}

static double median(float *distances, size_t count) {
    qsort(distances, count, sizeof *distances, elements_ascending);
    return isinf(distances[count - 1]) ? INFINITY : distances[count / 2];
}

struct distances logits_compare(const float *logits, const float *reference, size_t vocabulary) {
    float rows[REPORT_ROWS];
    size_t same_choices = 0;
    for (size_t row = 0; row < REPORT_ROWS; row++, logits += vocabulary, reference += vocabulary) {
        rows[row] = row_distance(logits, reference, vocabulary);
        same_choices += likeliest(logits, vocabulary) == likeliest(reference, vocabulary);
    }
    return (struct distances){median(rows, REPORT_PROMPT_ROWS),
                              median(rows + REPORT_PROMPT_ROWS, REPORT_DECODED_ROWS), same_choices};
}

double logits_tolerance(struct distances noise) {
    return LEAST_TOLERANCE + NOISE_FACTOR * fmax(noise.prompt, noise.decode);
}

bool logits_can_tell(double tolerance) {
    return tolerance < MOST_TOLERANCE;
}
