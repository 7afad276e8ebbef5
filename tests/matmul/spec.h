// One MUL_MAT or MUL_MAT_ID as a scene, judged against sums in double precision. The CPU would not do as the
// reference: it converts activations too.
#pragma once

#include "support/compare.h"

// Fields left at 0 take the plainest choice.
struct matmul_spec {
    enum ggml_type type;
    int64_t k, m, tokens;
    int64_t matrices;  // experts, or planes that each have tokens of their own
    int64_t used;      // experts for each token; 0 for MUL_MAT
    bool shares_input; // among a token's experts
    const float *ids;  // [used, tokens], in place of random ones
    bool has_residual;
    enum ggml_prec input_precision;
    enum case_layout weight_layout, input_layout, id_layout;
    float input_scale;
    const float *row_scales; // taken in turn, and ended by a 0
    uint64_t seed;
};

// What an error may be, as a share of the norm of the row times the root mean square of the column. Each is
// about six standard deviations of the rounding that it names.
#define BYTE_ERROR 2.5e-2
#define HALF_ERROR 4e-3
#define FLOAT_ERROR 1e-5

struct ggml_tensor *matmul_node(const struct scene *scene);
// The matmul must outlive its scene.
struct scene *matmul_scene(const struct matmul_spec *spec, ggml_backend_t backend);
// Computes the scene, and holds it to the error that the matmul's input precision allows.
void assert_scene_matmul(struct scene *scene);
void assert_matmul(const struct matmul_spec *spec);

// Whether the program's argument is `full`. main passes its arguments to the first.
void read_extent(int argc, char **argv);
bool is_full_run(void);
