#include "emulation/spirv.h"

#include <stdio.h>

#include "base/support.h"

#define WORD_ID_BOUND 3

void emulation_require(bool condition, const char *otherwise) {
    if (!condition) {
        (void)fprintf(stderr, "emulation: %s\n", otherwise);
        abort();
    }
}

static void append(struct words *words, const uint32_t *more, size_t count) {
    if (count > 0) {
        uint32_t *data = realloc(words->data, power_of_two_at_least(words->count + count) * sizeof *more);
        emulation_require(data, "out of memory");
        words->data = data;
        memcpy(words->data + words->count, more, count * sizeof *more);
        words->count += count;
    }
}

static bool is_type(const uint32_t *instruction) {
    const enum spirv_op op = OP_OF(instruction);
    return (op >= SPIRV_TYPE_VOID && op <= SPIRV_TYPE_FUNCTION) || op == SPIRV_TYPE_MATRIX;
}

void spirv_begin(struct spirv *module, struct words original, const VkSpecializationInfo *constants) {
    const uint32_t ids = original.data[WORD_ID_BOUND];
    const uint32_t **definitions = (const uint32_t **)calloc(ids, sizeof *definitions);
    emulation_require(definitions, "out of memory");
    // Names and decorations come before all types, so only a result's type can be a known type in word 1.
    FOR_EACH_INSTRUCTION(each, original) {
        if (is_type(each)) {
            definitions[each[1]] = each;
        } else if (LENGTH_OF(each) > 2 && each[1] < ids && definitions[each[1]] &&
                   is_type(definitions[each[1]])) {
            definitions[each[2]] = each;
        }
    }
    *module = (struct spirv){original, constants, definitions, .next_id = ids};
    append(&module->sections[SPIRV_GLOBALS], original.data, SPIRV_HEADER_WORDS);
}

struct words spirv_finish(struct spirv *module) {
    struct words whole = module->sections[SPIRV_GLOBALS];
    for (size_t i = SPIRV_FUNCTIONS; i < SPIRV_SECTIONS; i++) {
        append(&whole, module->sections[i].data, module->sections[i].count);
        free(module->sections[i].data);
    }
    whole.data[WORD_ID_BOUND] = module->next_id;
    free((void *)module->definitions);
    return whole;
}

const uint32_t *spirv_type_of(const struct spirv *module, uint32_t value) {
    return module->definitions[module->definitions[value][1]];
}

uint32_t spirv_decorated(const struct spirv *module, enum spirv_decoration decoration, uint32_t literal) {
    FOR_EACH_INSTRUCTION(each, module->original) {
        if (OP_OF(each) == SPIRV_DECORATE && each[2] == decoration && each[3] == literal) {
            return each[1];
        }
    }
    return 0;
}

uint32_t spirv_constant_value(const struct spirv *module, uint32_t constant) {
    const uint32_t *definition = module->definitions[constant];
    if (OP_OF(definition) == SPIRV_SPEC_CONSTANT_OP && definition[3] == SPIRV_I_MUL) {
        return spirv_constant_value(module, definition[4]) * spirv_constant_value(module, definition[5]);
    }
    emulation_require(OP_OF(definition) == SPIRV_CONSTANT || OP_OF(definition) == SPIRV_SPEC_CONSTANT,
                      "a tile's side is neither a constant nor a product of constants");
    uint32_t value = definition[3];
    const VkSpecializationInfo *given = module->constants;
    for (uint32_t i = 0; OP_OF(definition) == SPIRV_SPEC_CONSTANT && given && i < given->mapEntryCount; i++) {
        if (spirv_decorated(module, SPIRV_SPEC_ID, given->pMapEntries[i].constantID) == constant) {
            memcpy(&value, (const char *)given->pData + given->pMapEntries[i].offset, sizeof value);
        }
    }
    return value;
}

// The operands are `leading` and then the others.
static void write_to(struct words *section, enum spirv_op op, const uint32_t *leading, size_t leading_count,
                     const uint32_t *others, size_t count) {
    append(section, WORDS((uint32_t)(1 + leading_count + count) << 16 | op));
    append(section, leading, leading_count);
    append(section, others, count);
}

void spirv_write(struct spirv *module, enum spirv_op op, const uint32_t *operands, size_t count) {
    write_to(&module->sections[module->section], op, NULL, 0, operands, count);
}

uint32_t spirv_value(struct spirv *module, enum spirv_op op, uint32_t type, const uint32_t *operands,
                     size_t count) {
    write_to(&module->sections[module->section], op, WORDS(type, module->next_id), operands, count);
    return module->next_id++;
}

uint32_t spirv_type(struct spirv *module, enum spirv_op op, const uint32_t *operands, size_t count) {
    FOR_EACH_INSTRUCTION(each, module->sections[SPIRV_GLOBALS]) {
        if (OP_OF(each) == op && LENGTH_OF(each) == 2 + count &&
            (count == 0 || memcmp(each + 2, operands, count * sizeof *operands) == 0)) {
            return each[1];
        }
    }
    write_to(&module->sections[SPIRV_GLOBALS], op, WORDS(module->next_id), operands, count);
    return module->next_id++;
}

uint32_t spirv_constant(struct spirv *module, uint32_t type, uint32_t value) {
    FOR_EACH_INSTRUCTION(each, module->sections[SPIRV_GLOBALS]) {
        if (OP_OF(each) == SPIRV_CONSTANT && each[1] == type && each[3] == value) {
            return each[2];
        }
    }
    write_to(&module->sections[SPIRV_GLOBALS], SPIRV_CONSTANT, WORDS(type, module->next_id, value), NULL, 0);
    return module->next_id++;
}
