#include "gpu/spirv.h"

#define HEADER_WORDS 5
#define ADDED_WORDS (3 * (2 + 3 * 4)) // for each mode, a capability and three widths

// An instruction starts with its length and its opcode.
#define INSTRUCTION(words, opcode) ((uint32_t)(words) << 16 | (opcode))
enum { OP_ENTRY_POINT = 15, OP_EXECUTION_MODE = 16, OP_CAPABILITY = 17 };
enum { MODE_DENORM_PRESERVE = 4459, MODE_INF_NAN_PRESERVE = 4461, MODE_ROUND_TO_NEAREST = 4462 };
enum {
    CAPABILITY_DENORM_PRESERVE = 4464,
    CAPABILITY_INF_NAN_PRESERVE = 4466,
    CAPABILITY_ROUND_TO_NEAREST = 4467,
    CAPABILITY_COOPERATIVE_MATRIX = 6022,
};

#define SUPPORTED_WIDTHS(properties, mode) \
    (16 * (properties)->mode##Float16 + 32 * (properties)->mode##Float32 + 64 * (properties)->mode##Float64)

// A device may tie f16's mode to that of the wider types, which must then take it too.
static uint32_t widths_for_f16(uint32_t supported, VkShaderFloatControlsIndependence independence) {
    const uint32_t tied = independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL           ? 16
                          : independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY ? 16 + 64
                                                                                              : 16 + 32 + 64;
    return (supported & tied) == tied ? tied : 0;
}

struct float_controls float_controls_of(const VkPhysicalDeviceVulkan12Properties *properties) {
    return (struct float_controls){
        .denorm_preserve = widths_for_f16(SUPPORTED_WIDTHS(properties, shaderDenormPreserve),
                                          properties->denormBehaviorIndependence),
        .inf_nan_preserve = SUPPORTED_WIDTHS(properties, shaderSignedZeroInfNanPreserve) & (16 + 32),
        .round_to_nearest = widths_for_f16(SUPPORTED_WIDTHS(properties, shaderRoundingModeRTE),
                                           properties->roundingModeIndependence)};
}

static uint32_t *append(uint32_t *to, const uint32_t *words, ptrdiff_t count) {
    memcpy(to, words, (size_t)count * sizeof *words);
    return to + count;
}

// Capabilities come first in a module, and execution modes straight after its one entry point.
uint32_t *spirv_declare(struct gpu_code code, struct float_controls controls, size_t *bytes) {
    const struct {
        uint32_t widths, capability, mode;
    } modes[] = {{controls.denorm_preserve, CAPABILITY_DENORM_PRESERVE, MODE_DENORM_PRESERVE},
                 {controls.inf_nan_preserve, CAPABILITY_INF_NAN_PRESERVE, MODE_INF_NAN_PRESERVE},
                 {controls.round_to_nearest, CAPABILITY_ROUND_TO_NEAREST, MODE_ROUND_TO_NEAREST}};
    uint32_t *copy = malloc((size_t)(code.end - code.begin + (ptrdiff_t)ADDED_WORDS) * sizeof *copy);
    if (!copy) {
        return NULL;
    }
    const uint32_t *body = code.begin + HEADER_WORDS, *entry_point = body;
    while ((*entry_point & 0xffff) != OP_ENTRY_POINT) {
        entry_point += *entry_point >> 16;
    }
    const uint32_t *rest = entry_point + (*entry_point >> 16);

    uint32_t *end = append(copy, code.begin, HEADER_WORDS);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        if (modes[i].widths) {
            end = append(end, (uint32_t[]){INSTRUCTION(2, OP_CAPABILITY), modes[i].capability}, 2);
        }
    }
    end = append(end, body, rest - body);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        for (uint32_t width = 16; width <= 64; width *= 2) {
            const uint32_t words[] = {INSTRUCTION(4, OP_EXECUTION_MODE), entry_point[2], modes[i].mode,
                                      width};
            end = modes[i].widths & width ? append(end, words, 4) : end;
        }
    }
    end = append(end, rest, code.end - rest);
    *bytes = (size_t)(end - copy) * sizeof *copy;
    return copy;
}

bool spirv_uses_matrices(struct gpu_code code) {
    const uint32_t *instruction = code.begin + HEADER_WORDS;
    while (*instruction == INSTRUCTION(2, OP_CAPABILITY) && instruction[1] != CAPABILITY_COOPERATIVE_MATRIX) {
        instruction += 2;
    }
    return *instruction == INSTRUCTION(2, OP_CAPABILITY);
}
