// Operands like those of a trained model, on which correct backends differ by far more than the tolerance.
#pragma once

#include "support/scene.h"

#define OUTLIER_DEPTH 512
#define OUTLIER_ROWS 64
#define OUTLIER_TOKENS 3
#define OUTLIER_EXPERTS 4

// [depth, rows, matrices], all 0 in the outlier's channel. So the results come from the small activations
// alone, whose int8 scale the outlier sets.
struct ggml_tensor *outlier_weights(struct scene *scene, enum ggml_type type, int64_t matrices);
// [depth, tokens]. Only the first token has the outlier.
struct ggml_tensor *outlier_activations(struct scene *scene);

struct ggml_tensor *outlier_matmul(struct scene *scene, enum ggml_type type);
struct ggml_tensor *outlier_experts(struct scene *scene, enum ggml_type type);
// The queries have the outlier, and the keys are q8_0.
struct ggml_tensor *outlier_attention(struct scene *scene);
