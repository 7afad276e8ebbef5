// From the product of a query and a key to its score, in units of log 2.
#include "kernel/glsl/activation.glsl"
#include "ops/attention/mask.glsl"
#include "ops/attention/softmax.glsl"

// What a head's mask is multiplied by: its ALiBi slope.
float mask_factor_of_head(uint head) {
    if (args.max_bias == 0) {
        return LOG2_E;
    }
    const uint leading = 1u << findMSB(args.heads);
    const float steps = head < leading ? head + 1 : head - leading + 0.5;
    return LOG2_E * exp2(-args.max_bias * steps / leading);
}

// With a soft cap, `product` times `scale` is the argument of its tanh.
float soft_capped(float product, float scale) {
    return hyperbolic_tangent(product * scale);
}

// A masked cell's product may be anything.
float score_of(float product, float scale, float mask, float factor) {
    precise const float score = fma(product, scale, mask * factor);
    return is_masked(mask) ? -INFINITY : score;
}

float capped_score_of(float product, float mask, float factor) {
    const bool capped = args.soft_cap != 0;
    return score_of(capped ? soft_capped(product, args.scale) : product, (capped ? args.soft_cap : args.scale) * LOG2_E,
                    mask, factor);
}
