#include "emulation/tiles.h"

#include "base/support.h"

#define MOST_ELEMENTS 32 // of a tile, in one lane
#define MOST_OPERANDS 16
#define MOST_PRODUCTS 8

// SPIR-V's numbers.
#define CAPABILITY_SHUFFLE 65
#define CAPABILITY_MATRIX 6022
#define BUILT_IN_LANE 41
#define SCOPE_SUBGROUP 3
#define ORDER_ROW_MAJOR 0
#define ACCESS_ALIGNED 2U
#define LOOP_DONT_UNROLL 2
#define PRODUCT_LEFT_SIGNED 1U
#define PRODUCT_RIGHT_SIGNED 2U
#define PRODUCT_SATURATES 16U

struct tile {
    struct tile_form form;
    uint32_t type, element_type; // ids
    bool is_float;
    uint32_t lane_bits; // those of a place that follow from the lane
    uint32_t length;
};

// One kind of multiply-add, which becomes a function.
struct product {
    uint32_t left_type, right_type, sum_type, flags;
    uint32_t function;
};

struct emulation {
    struct spirv module;
    const struct emulated_gpu *gpu;
    struct product products[MOST_PRODUCTS];
    size_t product_count;
};

#define VALUE(op, type, ...) spirv_value(&e->module, op, type, WORDS(__VA_ARGS__))
#define WRITE(op, ...) spirv_write(&e->module, op, WORDS(__VA_ARGS__))
#define TYPE(op, ...) spirv_type(&e->module, op, WORDS(__VA_ARGS__))
#define UINT TYPE(SPIRV_TYPE_INT, 32, 0)
#define BOOL spirv_type(&e->module, SPIRV_TYPE_BOOL, NULL, 0)

static uint32_t number(struct emulation *e, uint32_t value) {
    return spirv_constant(&e->module, UINT, value);
}

// Unsigned arithmetic on a value and a number.
static uint32_t with(struct emulation *e, uint32_t value, enum spirv_op op, uint32_t literal) {
    return VALUE(op, UINT, value, number(e, literal));
}

static uint32_t add(struct emulation *e, uint32_t first, uint32_t second) {
    return VALUE(SPIRV_I_ADD, UINT, first, second);
}

static struct tile tile_of_type(const struct emulation *e, uint32_t type) {
    const uint32_t *definition = e->module.definitions[type], *element = e->module.definitions[definition[2]];
    const uint32_t rows = spirv_constant_value(&e->module, definition[4]);
    const uint32_t columns = spirv_constant_value(&e->module, definition[5]);
    const enum tile_use use = spirv_constant_value(&e->module, definition[6]);
    struct tile tile = {
        {use, use == TILE_LEFT ? rows : columns, use == TILE_LEFT ? columns : rows, element[2]},
        .type = type,
        .element_type = definition[2],
        .is_float = OP_OF(element) == SPIRV_TYPE_FLOAT,
        .length = rows * columns};
    for (uint32_t lane_bit = 1; lane_bit < e->gpu->lanes; lane_bit *= 2) {
        const uint32_t place_bit = e->gpu->place_bit(tile.form, lane_bit);
        tile.lane_bits |= place_bit;
        tile.length /= place_bit ? 2 : 1;
    }
    return tile;
}

static struct tile tile_of_value(const struct emulation *e, uint32_t value) {
    return tile_of_type(e, e->module.definitions[value][1]);
}

static bool is_listed(const struct emulated_gpu *gpu, struct tile tile) {
    const struct tile_form form = tile.form;
    if (form.use == TILE_SUM) {
        return form.lines == gpu->n && form.depth == gpu->m &&
               (form.element_bits == 32 || (tile.is_float && gpu->has_f16_sums));
    }
    return form.lines == (form.use == TILE_LEFT ? gpu->m : gpu->n) &&
           form.depth == (tile.is_float ? gpu->f16_k : gpu->int8_k) &&
           form.element_bits == (tile.is_float ? 16 : 8);
}

// The bits of a place that follow from the element's index.
static uint32_t place_of_element(struct tile tile, uint32_t element) {
    uint32_t place = 0;
    for (uint32_t i = 0; i < element; i++) {
        place = ((place | tile.lane_bits) + 1) & ~tile.lane_bits;
    }
    return place;
}

static uint32_t element_at(struct tile tile, uint32_t place) {
    uint32_t element = 0;
    while (place_of_element(tile, element) != (place & ~tile.lane_bits)) {
        element++;
    }
    return element;
}

// The functions from here on write code, and take and return the ids of its values.

static uint32_t own_lane(struct emulation *e) {
    const uint32_t variable = spirv_decorated(&e->module, SPIRV_BUILT_IN, BUILT_IN_LANE);
    emulation_require(variable, "the shader has tiles but no gl_SubgroupInvocationID");
    return VALUE(SPIRV_LOAD, UINT, variable);
}

static uint32_t move_bit(struct emulation *e, uint32_t value, uint32_t from, uint32_t to) {
    return with(e, with(e, with(e, value, SPIRV_BITWISE_AND, from), SPIRV_U_DIV, from), SPIRV_I_MUL, to);
}

// Of the lane's first element.
static uint32_t own_place(struct emulation *e, struct tile tile) {
    const uint32_t lane = own_lane(e);
    uint32_t place = number(e, 0);
    for (uint32_t lane_bit = 1; lane_bit < e->gpu->lanes; lane_bit *= 2) {
        place = add(e, place, move_bit(e, lane, lane_bit, e->gpu->place_bit(tile.form, lane_bit)));
    }
    return place;
}

// The value in the lane that holds `place`. Among copies a lane takes its own, so that unequal ones show.
static uint32_t from_holder(struct emulation *e, struct tile tile, uint32_t place, uint32_t type,
                            uint32_t value) {
    uint32_t lane = number(e, 0);
    for (uint32_t lane_bit = 1; lane_bit < e->gpu->lanes; lane_bit *= 2) {
        const uint32_t place_bit = e->gpu->place_bit(tile.form, lane_bit);
        lane = add(e, lane,
                   place_bit ? move_bit(e, place, place_bit, lane_bit)
                             : with(e, own_lane(e), SPIRV_BITWISE_AND, lane_bit));
    }
    return VALUE(SPIRV_SHUFFLE, type, number(e, SCOPE_SUBGROUP), value, lane);
}

static uint32_t element_of(struct emulation *e, struct tile tile, uint32_t value, uint32_t element) {
    return VALUE(SPIRV_COMPOSITE_EXTRACT, tile.element_type, value, element);
}

// Shuffles and sums are 32 bits wide.
static uint32_t wide_type(struct emulation *e, struct tile tile) {
    return tile.is_float ? TYPE(SPIRV_TYPE_FLOAT, 32) : UINT;
}

static uint32_t convert(struct emulation *e, struct tile tile, uint32_t type, uint32_t value,
                        bool is_signed) {
    const enum spirv_op integer = is_signed ? SPIRV_S_CONVERT : SPIRV_U_CONVERT;
    if (tile.form.element_bits == 32) {
        return VALUE(tile.is_float ? SPIRV_COPY_OBJECT : SPIRV_BITCAST, type, value);
    }
    return VALUE(tile.is_float ? SPIRV_F_CONVERT : integer, type, value);
}

// `operands` has two free words, and then the elements.
static void define_tile(struct emulation *e, enum spirv_op op, struct tile tile, uint32_t result,
                        uint32_t *operands) {
    operands[0] = tile.type;
    operands[1] = result;
    spirv_write(&e->module, op, operands, 2 + tile.length);
}

// A load or a store. It goes word by word, a word being one component of the array that holds the tile.
struct transfer {
    struct tile tile;
    const uint32_t *pointer; // its access chain
    uint32_t stride, own_place;
    bool lines_are_contiguous;
    uint32_t word_type, packed_type; // the second is the same bits as elements
    uint32_t vector_words, word_elements;
    uint32_t step, word_bits; // between the places of a word, and all the bits in which they differ
    const uint32_t *flags;    // the memory operands
    size_t flag_count;
};

// `rest` is the instruction from its order on, and `end` the next one.
static struct transfer transfer_of(struct emulation *e, struct tile tile, uint32_t pointer,
                                   const uint32_t *rest, const uint32_t *end) {
    const uint32_t *pointee = e->module.definitions[spirv_type_of(&e->module, pointer)[3]];
    const bool is_vector = OP_OF(pointee) == SPIRV_TYPE_VECTOR;
    const uint32_t *word = is_vector ? e->module.definitions[pointee[2]] : pointee;
    const bool is_row_major = spirv_constant_value(&e->module, rest[0]) == ORDER_ROW_MAJOR;
    struct transfer t = {tile,
                         e->module.definitions[pointer],
                         .stride = rest[1],
                         .own_place = own_place(e, tile),
                         .lines_are_contiguous = is_row_major == (tile.form.use == TILE_LEFT),
                         .word_type = word[1],
                         .vector_words = is_vector ? pointee[3] : 1,
                         .word_elements = word[2] / tile.form.element_bits,
                         .flags = rest + 2,
                         .flag_count = end - (rest + 2)};
    emulation_require(OP_OF(t.pointer) == SPIRV_ACCESS_CHAIN && LENGTH_OF(t.pointer) < MOST_OPERANDS &&
                          t.word_elements >= 1 && t.word_elements <= 4,
                      "a tile's memory is not an array whose components hold 1 to 4 elements");
    t.packed_type =
        t.word_elements > 1 ? TYPE(SPIRV_TYPE_VECTOR, tile.element_type, t.word_elements) : tile.element_type;
    t.step = t.lines_are_contiguous ? 1 : tile.form.depth;
    t.word_bits = (t.word_elements - 1) * t.step;
    return t;
}

static uint32_t word_pointer(struct emulation *e, const struct transfer *t, uint32_t element) {
    const uint32_t place = with(e, t->own_place, SPIRV_I_ADD, place_of_element(t->tile, element));
    const uint32_t line = with(e, place, SPIRV_U_DIV, t->tile.form.depth);
    const uint32_t in_line = with(e, place, SPIRV_U_MOD, t->tile.form.depth);
    const uint32_t skipped = VALUE(SPIRV_I_MUL, UINT, t->lines_are_contiguous ? line : in_line, t->stride);
    const uint32_t word = with(e, t->lines_are_contiguous ? in_line : line, SPIRV_U_DIV, t->word_elements);

    uint32_t chain[MOST_OPERANDS];
    size_t count = LENGTH_OF(t->pointer) - 3;
    memcpy(chain, t->pointer + 3, count * sizeof *chain);
    chain[count - 1] = add(e, chain[count - 1], add(e, skipped, with(e, word, SPIRV_U_DIV, t->vector_words)));
    if (t->vector_words > 1) {
        chain[count++] = with(e, word, SPIRV_U_MOD, t->vector_words);
    }
    const uint32_t storage = e->module.definitions[t->pointer[1]][2];
    return spirv_value(&e->module, SPIRV_ACCESS_CHAIN, TYPE(SPIRV_TYPE_POINTER, storage, t->word_type), chain,
                       count);
}

static void access_word(struct emulation *e, const struct transfer *t, enum spirv_op op,
                        const uint32_t *leading, size_t count) {
    uint32_t operands[MOST_OPERANDS];
    memcpy(operands, leading, count * sizeof *operands);
    memcpy(operands + count, t->flags, t->flag_count * sizeof *operands);
    if (t->flag_count > 0 && t->flags[0] & ACCESS_ALIGNED) {
        operands[count + 1] = t->word_elements * t->tile.form.element_bits / 8;
    }
    spirv_write(&e->module, op, operands, count + t->flag_count);
}

static void load_tile(struct emulation *e, const uint32_t *load) {
    const struct transfer t =
        transfer_of(e, tile_of_type(e, load[1]), load[3], load + 4, load + LENGTH_OF(load));
    uint32_t words[MOST_ELEMENTS], operands[2 + MOST_ELEMENTS];
    for (uint32_t i = 0; i < t.tile.length; i++) {
        const uint32_t place = place_of_element(t.tile, i), first = element_at(t.tile, place & ~t.word_bits);
        if (first == i) {
            const uint32_t word = e->module.next_id++;
            access_word(e, &t, SPIRV_LOAD, WORDS(t.word_type, word, word_pointer(e, &t, i)));
            words[i] = VALUE(SPIRV_BITCAST, t.packed_type, word);
        }
        const uint32_t own_bits = with(e, t.own_place, SPIRV_BITWISE_AND, t.word_bits & t.tile.lane_bits);
        const uint32_t index =
            with(e, with(e, own_bits, SPIRV_I_ADD, place & t.word_bits), SPIRV_U_DIV, t.step);
        operands[2 + i] = t.word_elements > 1
                              ? VALUE(SPIRV_VECTOR_EXTRACT_DYNAMIC, t.tile.element_type, words[first], index)
                              : words[first];
    }
    define_tile(e, SPIRV_COMPOSITE_CONSTRUCT, t.tile, load[2], operands);
}

// The word that starts with this element. Lanes that share a word each collect all of it.
static uint32_t collect_word(struct emulation *e, const struct transfer *t, uint32_t value,
                             uint32_t element) {
    uint32_t parts[4] = {0};
    for (uint32_t i = 0; i < t->word_elements; i++) {
        const uint32_t place = place_of_element(t->tile, element) + i * t->step;
        parts[i] = element_of(e, t->tile, value, element_at(t->tile, place));
        if (t->word_bits & t->tile.lane_bits) {
            const uint32_t own_word = with(e, t->own_place, SPIRV_BITWISE_AND, ~t->word_bits);
            const uint32_t wide = wide_type(e, t->tile);
            const uint32_t part = from_holder(e, t->tile, with(e, own_word, SPIRV_I_ADD, place), wide,
                                              convert(e, t->tile, wide, parts[i], true));
            parts[i] = convert(e, t->tile, t->tile.element_type, part, true);
        }
    }
    return VALUE(SPIRV_BITCAST, t->word_type,
                 t->word_elements > 1 ? spirv_value(&e->module, SPIRV_COMPOSITE_CONSTRUCT, t->packed_type,
                                                    parts, t->word_elements)
                                      : parts[0]);
}

static void store_tile(struct emulation *e, const uint32_t *store) {
    const struct transfer t =
        transfer_of(e, tile_of_value(e, store[2]), store[1], store + 3, store + LENGTH_OF(store));
    for (uint32_t i = 0; i < t.tile.length; i++) {
        if ((place_of_element(t.tile, i) & t.word_bits) == 0) {
            access_word(e, &t, SPIRV_STORE, WORDS(word_pointer(e, &t, i), collect_word(e, &t, store[2], i)));
        }
    }
}

struct operand {
    struct tile tile;
    uint32_t value;
    bool is_signed;
};

// Element k of line `own_line` + `more_lines`, the second a plain number. In every layout, `own_line` decides
// only which lane holds it.
static uint32_t factor(struct emulation *e, struct operand operand, uint32_t own_line, uint32_t more_lines,
                       uint32_t k) {
    const struct tile tile = operand.tile;
    const uint32_t first = more_lines * tile.form.depth;
    const uint32_t wanted = with(e, k, SPIRV_BITWISE_AND, ~tile.lane_bits);
    uint32_t chosen = element_of(e, tile, operand.value, element_at(tile, first));
    for (uint32_t i = 1; i < tile.form.depth; i++) {
        if ((i & tile.lane_bits) == 0) {
            chosen = VALUE(SPIRV_SELECT, tile.element_type, VALUE(SPIRV_I_EQUAL, BOOL, wanted, number(e, i)),
                           element_of(e, tile, operand.value, element_at(tile, first + i)), chosen);
        }
    }
    const uint32_t place =
        add(e, with(e, own_line, SPIRV_I_MUL, tile.form.depth), with(e, k, SPIRV_I_ADD, first));
    const uint32_t wide = wide_type(e, tile);
    return from_holder(e, tile, place, wide, convert(e, tile, wide, chosen, operand.is_signed));
}

// Replaces the wide `sums` of a lane, which all lie in one column. The loop over K stays rolled, since the
// time that lavapipe takes to compile a kernel grows with its code.
static void add_products(struct emulation *e, struct operand left, struct operand right, struct tile tile,
                         uint32_t entry, uint32_t *sums) {
    const uint32_t wide = wide_type(e, tile), place = own_place(e, tile);
    const uint32_t row = with(e, place, SPIRV_U_MOD, tile.form.depth);
    const uint32_t column = with(e, place, SPIRV_U_DIV, tile.form.depth);
    const uint32_t loop = e->module.next_id++, after = e->module.next_id++, next_k = e->module.next_id++;
    const uint32_t next_sums = e->module.next_id;
    e->module.next_id += tile.length;

    WRITE(SPIRV_BRANCH, loop);
    WRITE(SPIRV_LABEL, loop);
    const uint32_t k = VALUE(SPIRV_PHI, UINT, number(e, 0), entry, next_k, loop);
    for (uint32_t i = 0; i < tile.length; i++) {
        sums[i] = VALUE(SPIRV_PHI, wide, sums[i], entry, next_sums + i, loop);
    }
    const uint32_t right_factor = factor(e, right, column, 0, k);
    for (uint32_t i = 0; i < tile.length; i++) {
        const uint32_t term = VALUE(tile.is_float ? SPIRV_F_MUL : SPIRV_I_MUL, wide,
                                    factor(e, left, row, place_of_element(tile, i), k), right_factor);
        WRITE(tile.is_float ? SPIRV_F_ADD : SPIRV_I_ADD, wide, next_sums + i, sums[i], term);
        sums[i] = next_sums + i;
    }
    WRITE(SPIRV_I_ADD, UINT, next_k, k, number(e, 1));
    const uint32_t is_done = VALUE(SPIRV_I_EQUAL, BOOL, next_k, number(e, left.tile.form.depth));
    WRITE(SPIRV_LOOP_MERGE, after, loop, LOOP_DONT_UNROLL);
    WRITE(SPIRV_BRANCH_CONDITIONAL, is_done, after, loop);
    WRITE(SPIRV_LABEL, after);
}

static struct operand declare_operand(struct emulation *e, uint32_t type, bool is_signed) {
    return (struct operand){tile_of_type(e, type),
                            spirv_value(&e->module, SPIRV_FUNCTION_PARAMETER, type, NULL, 0), is_signed};
}

static uint32_t define_product(struct emulation *e, struct product product) {
    e->module.section = SPIRV_ADDED_FUNCTIONS;
    const uint32_t signature =
        TYPE(SPIRV_TYPE_FUNCTION, product.sum_type, product.left_type, product.right_type, product.sum_type);
    const uint32_t function = VALUE(SPIRV_FUNCTION, product.sum_type, 0, signature);
    const struct operand left = declare_operand(e, product.left_type, product.flags & PRODUCT_LEFT_SIGNED);
    const struct operand right = declare_operand(e, product.right_type, product.flags & PRODUCT_RIGHT_SIGNED);
    const struct operand sum = declare_operand(e, product.sum_type, true);
    const uint32_t entry = e->module.next_id++;
    WRITE(SPIRV_LABEL, entry);

    uint32_t sums[MOST_ELEMENTS];
    for (uint32_t i = 0; i < sum.tile.length; i++) {
        sums[i] = convert(e, sum.tile, wide_type(e, sum.tile), element_of(e, sum.tile, sum.value, i), true);
    }
    add_products(e, left, right, sum.tile, entry, sums);
    for (uint32_t i = 0; i < sum.tile.length; i++) {
        sums[i] = convert(e, sum.tile, sum.tile.element_type, sums[i], true);
    }
    WRITE(SPIRV_RETURN_VALUE,
          spirv_value(&e->module, SPIRV_COMPOSITE_CONSTRUCT, product.sum_type, sums, sum.tile.length));
    spirv_write(&e->module, SPIRV_FUNCTION_END, NULL, 0);
    e->module.section = SPIRV_FUNCTIONS;
    return function;
}

// A loop in place would split the caller's block, which other instructions name.
static void multiply_tiles(struct emulation *e, const uint32_t *multiply) {
    const struct product wanted = {e->module.definitions[multiply[3]][1],
                                   e->module.definitions[multiply[4]][1], multiply[1],
                                   LENGTH_OF(multiply) > 6 ? multiply[6] : 0};
    emulation_require(!(wanted.flags & PRODUCT_SATURATES), "saturating sums are not emulated");
    size_t i = 0;
    while (i < e->product_count &&
           memcmp(&e->products[i], &wanted, offsetof(struct product, function)) != 0) {
        i++;
    }
    if (i == e->product_count) {
        emulation_require(e->product_count++ < MOST_PRODUCTS, "the shader has too many kinds of product");
        e->products[i] = wanted;
        e->products[i].function = define_product(e, wanted);
    }
    WRITE(SPIRV_FUNCTION_CALL, multiply[1], multiply[2], e->products[i].function, multiply[3], multiply[4],
          multiply[5]);
}

// Conversions and arithmetic.
static void apply_to_elements(struct emulation *e, const uint32_t *instruction) {
    const struct tile tile = tile_of_type(e, instruction[1]);
    const enum spirv_op multiply = tile.is_float ? SPIRV_F_MUL : SPIRV_I_MUL;
    const bool scales = OP_OF(instruction) == SPIRV_MATRIX_TIMES_SCALAR;
    const size_t count = LENGTH_OF(instruction) - 3;
    uint32_t operands[2 + MOST_ELEMENTS];
    for (uint32_t i = 0; i < tile.length; i++) {
        uint32_t sources[2];
        for (size_t j = 0; j < count; j++) {
            const uint32_t source = instruction[3 + j];
            sources[j] = scales && j == 1 ? source : element_of(e, tile_of_value(e, source), source, i);
        }
        operands[2 + i] = spirv_value(&e->module, scales ? multiply : OP_OF(instruction), tile.element_type,
                                      sources, count);
    }
    define_tile(e, SPIRV_COMPOSITE_CONSTRUCT, tile, instruction[2], operands);
}

static void fill_tile(struct emulation *e, const uint32_t *instruction) {
    const struct tile tile = tile_of_type(e, instruction[1]);
    uint32_t operands[2 + MOST_ELEMENTS];
    for (uint32_t i = 0; i < tile.length; i++) {
        operands[2 + i] = instruction[3];
    }
    define_tile(e, OP_OF(instruction), tile, instruction[2], operands);
}

static void declare_tile(struct emulation *e, const uint32_t *type) {
    const struct tile tile = tile_of_type(e, type[1]);
    emulation_require(is_listed(e->gpu, tile), "the shader has a type of tile that this GPU does not list");
    const uint32_t length_type = e->module.definitions[type[4]][1];
    WRITE(SPIRV_TYPE_ARRAY, tile.type, tile.element_type,
          spirv_constant(&e->module, length_type, tile.length));
}

// lavapipe makes the whole workgroup wait at any barrier, so subgroups could not take different branches to
// their own. The lanes of one run in step.
static void translate_barrier(struct emulation *e, const uint32_t *barrier) {
    if (spirv_constant_value(&e->module, barrier[1]) == SCOPE_SUBGROUP) {
        WRITE(SPIRV_MEMORY_BARRIER, barrier[2], barrier[3]);
    } else {
        spirv_write(&e->module, SPIRV_CONTROL_BARRIER, barrier + 1, LENGTH_OF(barrier) - 1);
    }
}

// Indexing, copying and passing a tile mean the same for an array.
static void translate(struct emulation *e, const uint32_t *instruction) {
    const enum spirv_op op = OP_OF(instruction);
    const bool fills = op == SPIRV_COMPOSITE_CONSTRUCT || op == SPIRV_CONSTANT_COMPOSITE ||
                       op == SPIRV_SPEC_CONSTANT_COMPOSITE;
    const bool is_elementwise = op >= SPIRV_CONVERT_F_TO_U && op <= SPIRV_MATRIX_TIMES_SCALAR;
    if ((fills || is_elementwise) && OP_OF(e->module.definitions[instruction[1]]) == SPIRV_TYPE_MATRIX) {
        (fills ? fill_tile : apply_to_elements)(e, instruction);
        return;
    }
    switch (op) {
    case SPIRV_CAPABILITY:
        WRITE(op, instruction[1] == CAPABILITY_MATRIX ? CAPABILITY_SHUFFLE : instruction[1]);
        break;
    case SPIRV_CONTROL_BARRIER: translate_barrier(e, instruction); break;
    case SPIRV_TYPE_MATRIX: declare_tile(e, instruction); break;
    case SPIRV_MATRIX_LOAD: load_tile(e, instruction); break;
    case SPIRV_MATRIX_STORE: store_tile(e, instruction); break;
    case SPIRV_MATRIX_MUL_ADD: multiply_tiles(e, instruction); break;
    case SPIRV_MATRIX_LENGTH:
        WRITE(SPIRV_BITCAST, instruction[1], instruction[2],
              number(e, tile_of_type(e, instruction[3]).length));
        break;
    default: spirv_write(&e->module, op, instruction + 1, LENGTH_OF(instruction) - 1);
    }
}

struct words emulate_tiles(const struct emulated_gpu *gpu, struct words shader,
                           const VkSpecializationInfo *constants) {
    struct emulation e = {.gpu = gpu};
    spirv_begin(&e.module, shader, constants);
    FOR_EACH_INSTRUCTION(each, shader) {
        if (OP_OF(each) == SPIRV_FUNCTION) {
            e.module.section = SPIRV_FUNCTIONS;
        }
        translate(&e, each);
    }
    return spirv_finish(&e.module);
}
