// Judging a scene: its results against the CPU's, and the plan that Scoria makes of it.
#pragma once

#include "runtime/executor.h"
#include "support/scene.h"
#include "support/test.h"

// An element may be off by `tolerance` times the sum of its own magnitude and its tensor's root mean square.
// Integers, NaN and infinities must match.
#define EXACT 0.0
#define F32_ROUNDING 4e-6 // some tens of roundings, or a sum in another order
#define F16_ROUNDING 1e-3 // one unit in the last place
#define BF16_ROUNDING 8e-3

// NaN is close only to NaN, and an infinity only to itself.
bool value_is_close(double actual, double expected, double allowed);
// If they do not, `difference` names the first element that is off.
bool tensors_agree(const struct ggml_tensor *tensor, const struct ggml_tensor *reference, double tolerance,
                   struct error *difference);
bool scenes_agree(const struct scene *actual, const struct scene *expected, double tolerance,
                  struct error *difference);
// Computes both.
void assert_same_results(struct scene *scene, struct scene *reference, double tolerance);
// `scene` has been computed.
void assert_scene_matches_cpu(const struct scene *scene, const struct recipe *recipe, double tolerance);
// Within the checker's tolerances. Every node has a float64 reference.
void assert_scene_matches_float64(struct scene *scene);
void assert_matches_cpu(const struct recipe *recipe, double tolerance);
// With each seed from 0 to count - 1.
void assert_seeds_match_cpu(scene_builder *build, const void *parameters, int count, double tolerance);

// The plan that Scoria runs for a scene.
struct scene_plan {
    struct graph graph;
    struct plan plan;
};

void scene_plan_init(struct scene_plan *compiled, const struct scene *scene);
void scene_plan_finish(struct scene_plan *compiled);

// The members of the largest group that the rule with this name in src/ops/fusion_list.h makes, or 0.
size_t scene_fused_nodes(const struct scene *scene, const char *rule);
bool scene_uses_fusion(const struct scene *scene, const char *rule);
size_t scene_dispatch_count(const struct scene *scene);
size_t scene_level_count(const struct scene *scene);
