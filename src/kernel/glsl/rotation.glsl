// The angles of kernel/rotation.h, for a kernel whose arguments have a `rotation`.
#include "kernel/glsl/divisor.glsl"
#include "kernel/glsl/trigonometry.glsl"

#define ROTATION args.rotation

layout(constant_id = ROTATION_POSITIONS_CONSTANT) const uint POSITIONS = ROPE_ONE_POSITION;

// Finds which of the token's positions turns this pair, and how many frequency steps down it is.
void choose_position(uint pair, out uint which, out uint steps) {
    which = 0;
    steps = pair;
    if (POSITIONS == ROPE_ONE_POSITION) {
        return;
    }
    const uint sector = remainder(pair, ROTATION.section_total);
    const uvec3 sections = uvec3(ROTATION.sections[0], ROTATION.sections[1], ROTATION.sections[2]);
    if (POSITIONS == ROPE_SECTIONS_INTERLEAVED) {
        which = sector % 3;
        which = sector / 3 < (which == 0 ? sections.x : which == 1 ? sections.y : sections.z) ? which : 3;
        return;
    }
    uint start = 0;
    bool restarts = true;
    [[unroll]] for (uint i = 0; i < 3; i++) {
        if (which == i && sector >= start + sections[i]) {
            which++;
            start += sections[i];
            restarts = sections[i] > 0; // as in ggml, the section after an empty one does not
        }
    }
    if (POSITIONS == ROPE_SECTIONS_RESTARTING && restarts) {
        steps = sector - start;
    }
}

// Each step is one rounded multiplication, as ggml defines it. Far into a context those roundings amount to
// hundredths of a radian, so a power function would give other angles than the CPU's.
float step_down(float position, uint steps) {
    precise float angle = position;
    for (; steps >= 8; steps -= 8) {
        [[unroll]] for (uint i = 0; i < 8; i++) {
            angle *= ROTATION.frequency_ratio;
        }
    }
    [[unroll]] for (uint i = 0; i < 7; i++) {
        angle *= i < steps ? ROTATION.frequency_ratio : 1;
    }
    return angle;
}

struct Turn {
    uint steps;
    int position;
    float factor;
};

// This runs under no branch, so that these loads go out together with the values'.
Turn load_turn(uint pair, uint token) {
    uint which, steps;
    choose_position(pair, which, steps);
    return Turn(steps, load_i32(ROTATION.positions + (u64(which) * ROTATION.tokens + token) * 4),
                ROTATION.factors != 0 && pair < ROTATION.pairs ? load_f32(ROTATION.factors + pair * 4ul) : 1);
}

vec2 rotation_of(uint pair, Turn turn) {
    precise const float unscaled = step_down(turn.position, turn.steps) / turn.factor;
    const float blend = (1 - clamp((pair - ROTATION.ramp_start) / ROTATION.ramp_length, 0, 1)) * ROTATION.extrapolation;
    precise const float angle = ROTATION.position_scale * unscaled * (1 - blend) + unscaled * blend;
    return cosine_and_sine(angle) * vec2(ROTATION.cosine_scale, ROTATION.sine_scale);
}
