// A GLU whose two sources come from one input, as the epilogue of one matmul:
//
//   GLU(chain(gate x input), chain(up x input))   or, from one matrix,   GLU(halves of (gate_up x input))
//
// For a few tokens, each GLU is then computed once, and not in every workgroup of the matmul after it. For a
// prompt, half as much is stored and read back.
#include "ops/matmul/kernels.h"
#include "ops/table.h"

static bool have_one_layout(const struct value *a, const struct value *b) {
    return a->type == b->type && same_shape(a, b) && same_strides(a, b) && (a->offset - b->offset) % 16 == 0;
}

// The matmul at the start of the chain that ends in `value`, or NULL.
static const struct node *matmul_behind(const struct value *value) {
    struct chain_path path;
    return value_has_one_reader(value) &&
                   chain_find(value, &(struct chain_search){value_is_from_matmul, chain_can_elide}, &path) &&
                   path.length <= EPILOGUE_GATE_OPERANDS
               ? path.origin->producer
               : NULL;
}

static bool are_twins(const struct node *gate, const struct node *up) {
    return gate && up && gate != up && gate->op == up->op &&
           have_one_layout(gate->sources[0], up->sources[0]) &&
           same_value(gate->sources[1], up->sources[1]) &&
           (gate->op == OP_MUL_MAT || same_value(gate->sources[2], up->sources[2])) &&
           memcmp(gate->words, up->words, sizeof up->words) == 0;
}

// Whether the view is the half of each column of `whole` that starts `first_row` rows down.
static bool is_half(const struct value *view, const struct value *whole, int64_t first_row) {
    struct value half = *whole;
    half.ne[0] /= 2;
    half.offset += (uint64_t)first_row * whole->nb[0];
    return whole->ne[0] % 2 == 0 && same_value(view, &half);
}

// The matmul whose columns hold both sources, or NULL. Sets which half the gate is.
static const struct node *matmul_of_halves(const struct node *glu, bool *gate_is_second) {
    const struct value *first = glu->sources[0], *second = glu->sources[1];
    const struct node *node = first->producer;
    struct node *readers[2];
    if (!node || !value_is_from_matmul(node->result) || node_readers(node, readers, 2) != (second ? 2 : 1)) {
        return NULL;
    }
    const struct value *whole = node->result;
    const int64_t m = whole->ne[0] / 2;
    *gate_is_second = second ? first->offset != whole->offset : glu->words[1] != 0;
    const bool fits = second ? is_half(first, whole, *gate_is_second ? m : 0) &&
                                   is_half(second, whole, *gate_is_second ? 0 : m)
                             : same_value(first, whole) && whole->ne[0] % 2 == 0;
    return fits && (uint64_t)m * node->sources[0]->nb[1] % 16 == 0 ? node : NULL;
}

bool glu_suits_epilogue(const struct node *glu) {
    const struct node *node = matmul_of_halves(glu, &(bool){false});
    if (!node && glu->sources[1] &&
        are_twins(matmul_behind(glu->sources[0]), matmul_behind(glu->sources[1]))) {
        node = matmul_behind(glu->sources[1]);
    }
    return node && glu->result->type == GGML_TYPE_F32 && value_is_contiguous(glu->result);
}

// The kernel runs one program on both sides, and keeps its parameters for the GLU.
static bool have_one_program(const struct chain *a, const struct chain *b) {
    bool same = a->length == b->length && chain_fits(a, EPILOGUE_GATE_OPERANDS, 0);
    for (int i = 0; same && i < a->length; i++) {
        same = a->steps[i].kind == b->steps[i].kind && a->steps[i].broadcast == b->steps[i].broadcast &&
               a->steps[i].activation.function == b->steps[i].activation.function;
    }
    return same;
}

static bool take_twins(struct builder *builder, const struct node *glu, struct matmul *matmul) {
    struct matmul gate;
    if (!matmul_take_with_chain(builder, glu->sources[0], &(struct epilogue){0}, &gate)) {
        return false;
    }
    const struct epilogue epilogue = {.gate = {gate.weights, gate.epilogue.chain}};
    return matmul_take(builder, glu->sources[1], &epilogue, matmul) &&
           have_one_program(&gate.epilogue.chain, &matmul->epilogue.chain);
}

bool fuse_gated_matmul(struct builder *builder, struct node *glu) {
    if (!glu_suits_epilogue(glu)) {
        return false;
    }
    node_source(glu, 0);
    node_source(glu, 1);
    bool gate_is_second = false;
    const struct node *whole = matmul_of_halves(glu, &gate_is_second);
    struct matmul matmul;
    if (!(whole ? matmul_take(builder, whole->result, &(struct epilogue){0}, &matmul)
                : take_twins(builder, glu, &matmul))) {
        return false;
    }
    struct value halves[2] = {*matmul.weights, *matmul.weights};
    if (whole) {
        halves[0].ne[1] = halves[1].ne[1] = glu->result->ne[0];
        halves[1].offset += (uint64_t)halves[1].ne[1] * halves[1].nb[1];
        matmul.weights = &halves[!gate_is_second];
        matmul.epilogue.gate.weights = &halves[gate_is_second];
    }
    matmul.epilogue.gate.glu = glu_read(glu);
    matmul.result = glu->result;
    if (prologue_gates(&matmul.prologue)) {
        return false; // the kernel's arguments have room for one gate
    }
    matmul_lower(builder, &matmul);
    return true;
}
