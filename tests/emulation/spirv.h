// Rewrites a SPIR-V module: looks up the original's definitions, and writes new instructions.
#pragma once

#include "gpu/api.h"

// clang-format off
enum spirv_op {
    SPIRV_CAPABILITY = 17, SPIRV_TYPE_VOID = 19, SPIRV_TYPE_BOOL = 20, SPIRV_TYPE_INT = 21, SPIRV_TYPE_FLOAT = 22,
    SPIRV_TYPE_VECTOR = 23, SPIRV_TYPE_ARRAY = 28, SPIRV_TYPE_POINTER = 32, SPIRV_TYPE_FUNCTION = 33,
    SPIRV_CONSTANT = 43, SPIRV_CONSTANT_COMPOSITE = 44, SPIRV_SPEC_CONSTANT = 50, SPIRV_SPEC_CONSTANT_COMPOSITE = 51,
    SPIRV_SPEC_CONSTANT_OP = 52, SPIRV_FUNCTION = 54, SPIRV_FUNCTION_PARAMETER = 55, SPIRV_FUNCTION_END = 56,
    SPIRV_FUNCTION_CALL = 57, SPIRV_LOAD = 61, SPIRV_STORE = 62, SPIRV_ACCESS_CHAIN = 65, SPIRV_DECORATE = 71,
    SPIRV_VECTOR_EXTRACT_DYNAMIC = 77, SPIRV_COMPOSITE_CONSTRUCT = 80, SPIRV_COMPOSITE_EXTRACT = 81,
    SPIRV_COPY_OBJECT = 83, SPIRV_CONVERT_F_TO_U = 109, SPIRV_U_CONVERT = 113, SPIRV_S_CONVERT = 114,
    SPIRV_F_CONVERT = 115, SPIRV_BITCAST = 124, SPIRV_I_ADD = 128, SPIRV_F_ADD = 129, SPIRV_I_MUL = 132,
    SPIRV_F_MUL = 133, SPIRV_U_DIV = 134, SPIRV_U_MOD = 137, SPIRV_MATRIX_TIMES_SCALAR = 143, SPIRV_SELECT = 169,
    SPIRV_I_EQUAL = 170, SPIRV_BITWISE_AND = 199, SPIRV_CONTROL_BARRIER = 224, SPIRV_MEMORY_BARRIER = 225,
    SPIRV_PHI = 245, SPIRV_LOOP_MERGE = 246, SPIRV_LABEL = 248,
    SPIRV_BRANCH = 249, SPIRV_BRANCH_CONDITIONAL = 250, SPIRV_RETURN_VALUE = 254, SPIRV_SHUFFLE = 345,
    SPIRV_TYPE_MATRIX = 4456, SPIRV_MATRIX_LOAD = 4457, SPIRV_MATRIX_STORE = 4458, SPIRV_MATRIX_MUL_ADD = 4459,
    SPIRV_MATRIX_LENGTH = 4460,
};
// clang-format on

enum spirv_decoration { SPIRV_SPEC_ID = 1, SPIRV_BUILT_IN = 11 };

#define SPIRV_HEADER_WORDS 5

// An instruction is its first word's address. Its result's type is word 1, and its result word 2, except that
// a type's result is word 1.
#define OP_OF(instruction) ((enum spirv_op)((instruction)[0] & 0xffff))
#define LENGTH_OF(instruction) ((instruction)[0] >> 16)

struct words {
    uint32_t *data;
    size_t count;
};

// The new module is these, one after another.
enum spirv_section { SPIRV_GLOBALS, SPIRV_FUNCTIONS, SPIRV_ADDED_FUNCTIONS, SPIRV_SECTIONS };

struct spirv {
    struct words original;
    const VkSpecializationInfo *constants;
    const uint32_t **definitions; // of the original's ids that are types or have one
    struct words sections[SPIRV_SECTIONS];
    enum spirv_section section; // that is being written
    uint32_t next_id;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
#define FOR_EACH_INSTRUCTION(each, words)                                                               \
    for (const uint32_t *each = (words).data + SPIRV_HEADER_WORDS; each < (words).data + (words).count; \
         each += LENGTH_OF(each))
// NOLINTEND(bugprone-macro-parentheses)

// A pointer and a count, as two arguments.
#define WORDS(...) (const uint32_t[]){__VA_ARGS__}, sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)

// Stops the process unless the condition holds. A refused pipeline would only lead to another variant.
void emulation_require(bool condition, const char *otherwise);

void spirv_begin(struct spirv *module, struct words original, const VkSpecializationInfo *constants);
// The caller frees the words.
struct words spirv_finish(struct spirv *module);

// The definition of the type of one of the original's values.
const uint32_t *spirv_type_of(const struct spirv *module, uint32_t value);
// Of an integer constant, once specialised.
uint32_t spirv_constant_value(const struct spirv *module, uint32_t constant);
// The id that has this decoration with this literal, or 0.
uint32_t spirv_decorated(const struct spirv *module, enum spirv_decoration decoration, uint32_t literal);

void spirv_write(struct spirv *module, enum spirv_op op, const uint32_t *operands, size_t count);
// These return the result's id. A type is declared only if the globals do not have it yet.
uint32_t spirv_value(struct spirv *module, enum spirv_op op, uint32_t type, const uint32_t *operands,
                     size_t count);
uint32_t spirv_type(struct spirv *module, enum spirv_op op, const uint32_t *operands, size_t count);
uint32_t spirv_constant(struct spirv *module, uint32_t type, uint32_t value);
