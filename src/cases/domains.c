#include "cases/domains.h"

// The angles of ROPE then stay where f32 holds them to far better than the tolerance.
#define LAST_POSITION 100

static bool is_copy(enum op op) {
    return op == OP_CPY || op == OP_CONT || op == OP_DUP;
}

const char *domain_axes(const struct node *node) {
    static const char *const joined[] = {".bcd .bcd .bcd", "a.cd a.cd a.cd", "ab.d ab.d ab.d",
                                         "abc. abc. abc."};
    switch (node->op) {
    case OP_ADD:
    case OP_ADD1:
    case OP_SUB:
    case OP_MUL:
    case OP_DIV:
    case OP_UNARY:
    case OP_SCALE:
    case OP_CLAMP:
    case OP_SQR:
    case OP_SQRT:
    case OP_LOG:
    case OP_SIN:
    case OP_COS:
    case OP_LEAKY_RELU:
    case OP_FILL:
    case OP_GLU:
    case OP_SILU_BACK:
    case OP_REPEAT_BACK:
    case OP_REPEAT:
    case OP_PAD: return "abcd abcd abcd";
    case OP_NORM:
    case OP_RMS_NORM:
    case OP_L2_NORM:
    case OP_SUM_ROWS:
    case OP_MEAN:
    case OP_CUMSUM:
    case OP_ARGSORT:
    case OP_TOP_K:
    case OP_ROPE:
    case OP_ROPE_BACK:
    case OP_PAD_REFLECT_1D: return ".bcd .bcd";
    case OP_RMS_NORM_BACK:
    case OP_SOFT_MAX_BACK: return ".bcd .bcd .bcd";
    case OP_CROSS_ENTROPY_LOSS:
    case OP_COUNT_EQUAL: return ". .bcd .bcd";
    case OP_CROSS_ENTROPY_LOSS_BACK: return ".bcd . .bcd .bcd";
    case OP_GET_ROWS_BACK: return "ai ab b";
    case OP_OPT_STEP_SGD: return "abcd abcd abcd";
    case OP_OPT_STEP_ADAMW: return "abcd abcd abcd abcd abcd";
    // A convolution takes any number of places, so they shrink by themselves.
    case OP_IM2COL: return node->words[6] ? ".xyn ...o ...n" : ".xn ..o ..n";
    case OP_IM2COL_3D: return ".xy";
    case OP_IM2COL_BACK: return node->words[6] ? "uv.n .xyn ...o" : "u.n .xn ..o";
    case OP_COL2IM_1D: return "u .x";
    case OP_CONV_2D: return "xyon ..co ..cn";
    case OP_CONV_3D: return "xyz";
    case OP_CONV_2D_DW: return "xycn ...c ..cn";
    case OP_CONV_TRANSPOSE_1D: return ".o .oc .c";
    case OP_CONV_TRANSPOSE_2D: return "..on ..oc ..cn";
    case OP_POOL_1D: return ".bcd .bcd";
    case OP_POOL_2D_BACK: return "..cd ..cd ..cd";
    case OP_TIMESTEP_EMBEDDING: return ".t t";
    case OP_UPSCALE: return "abcd abcd";
    case OP_POOL_2D:
    case OP_TRI:
    case OP_DIAG:
    case OP_DIAG_MASK_INF:
    case OP_DIAG_MASK_ZERO: return "..cd ..cd";
    case OP_CONCAT: return joined[node->words[0]];
    case OP_GROUP_NORM: return "ab.d ab.d";
    case OP_SUM: return ". .bcd";
    case OP_ARGMAX: return "b .b";
    case OP_SOFT_MAX: return ".bcd .bcd .bcd c";
    case OP_GET_ROWS: return "abcd aicd bcd";
    case OP_SET_ROWS: return "aicd abcd bcd aicd";
    case OP_ADD_ID: return "abc abc ai bc";
    case OP_TOP_K_MASK: return ".bcd .bcd .bcd .bcd . .bcd";
    case OP_MUL_MAT: return ".ncd ..cd .ncd";
    case OP_OUT_PROD: return "abcd akcd bkcd";
    case OP_SOLVE_TRI: return "a.cd ..cd a.cd";
    case OP_SSM_CONV: return "c.s .cs .c";
    case OP_SSM_SCAN: return "h ..hi .h h .h";
    case OP_GATED_LINEAR_ATTN: return "h .h .h .h .h h";
    case OP_RWKV_WKV6: return "h .h .h .h .h .h h";
    case OP_RWKV_WKV7: return "h .h .h .h .h .h .h h";
    case OP_DSV4_HC_COMB: return "..t .t";
    case OP_DSV4_HC_PRE: return node->words[1] ? "at a.t a.t" : "at a.t .t";
    case OP_DSV4_HC_POST: return "a.t at a.t .t ..t";
    default: return is_copy(node->op) ? AXES_OF_A_COPY : "";
    }
}

char domain_letter(const char *axes, int operand, int dim) {
    for (; operand > 0 && *axes; axes++) {
        operand -= *axes == ' ';
    }
    return (char)((size_t)dim < strcspn(axes, " ") ? axes[dim] : '.');
}

bool domain_is_bytes(const struct node *node) {
    return (is_copy(node->op) || node->op == OP_REPEAT || node->op == OP_CONCAT) &&
           node->sources[0]->type == node->result->type;
}

static struct contents below(int64_t count) {
    return (struct contents){0, (float)(count - 1)};
}

static struct contents of_top_k_mask(const struct node *node, int slot) {
    const struct value *scores = node->sources[2], *blocks = node->sources[3];
    const int64_t cells = node->result->ne[0];
    switch (slot) {
    case 0:
    case 2: return (struct contents){-1, 1, FILL_MASK, .step = 5};
    case 1: return below(blocks ? blocks->ne[1] : scores ? scores->ne[0] : cells);
    default: return below(cells);
    }
}

#define SLOT(op, slot) ((op) * NODE_SOURCES + (slot))

bool domain_contents(const struct node *node, int slot, struct contents *contents) {
    const struct value *const *sources = node->sources;
    switch (SLOT(node->op, node->op == OP_TOP_K_MASK ? 0 : slot)) {
    case SLOT(OP_DIV, 1):
    case SLOT(OP_SQRT, 0):
    case SLOT(OP_LOG, 0):
    case SLOT(OP_ROPE, 2):
    case SLOT(OP_ROPE_BACK, 2): *contents = (struct contents){0.5F, 4}; break;
    case SLOT(OP_ROPE, 1):
    case SLOT(OP_ROPE_BACK, 1): *contents = (struct contents){1, LAST_POSITION}; break;
    case SLOT(OP_FLASH_ATTN_EXT, 3):
    case SLOT(OP_LIGHTNING_INDEXER, 3):
    case SLOT(OP_SOFT_MAX, 1): *contents = (struct contents){-1, 1, FILL_CAUSAL_MASK, .step = 5}; break;
    case SLOT(OP_GET_ROWS, 1): *contents = below(sources[0]->ne[1]); break;
    case SLOT(OP_GET_ROWS_BACK, 1): *contents = below(node->result->ne[1]); break;
    case SLOT(OP_COUNT_EQUAL, 0):
    case SLOT(OP_COUNT_EQUAL, 1): *contents = below(2); break;
    case SLOT(OP_CROSS_ENTROPY_LOSS, 1):
    case SLOT(OP_OPT_STEP_SGD, 2):
    case SLOT(OP_OPT_STEP_ADAMW, 3):
    case SLOT(OP_OPT_STEP_ADAMW, 4): *contents = (struct contents){0.1F, 0.9F}; break;
    case SLOT(OP_ADD_ID, 2): *contents = below(sources[1]->ne[1]); break;
    case SLOT(OP_SET_ROWS, 1):
        *contents = (struct contents){0, below(node->result->ne[1]).most, FILL_DISTINCT};
        break;
    case SLOT(OP_MUL_MAT_ID, 2):
        *contents = (struct contents){0, below(sources[0]->ne[2]).most, FILL_DISTINCT};
        break;
    case SLOT(OP_FLASH_ATTN_EXT, 5):
        *contents = (struct contents){0, below(sources[1]->ne[1]).most, FILL_DISTINCT};
        break;
    case SLOT(OP_TOP_K_MASK, 0): *contents = of_top_k_mask(node, slot); break;
    case SLOT(OP_SOLVE_TRI, 0):
        *contents = (struct contents){0, 1 / (float)sources[0]->ne[0], FILL_LOWER_TRIANGLE};
        break;
    case SLOT(OP_MUL_MAT, 0):
        *contents = (struct contents){.fill = FILL_HADAMARD};
        return node->words[1] == GGML_HINT_SRC0_IS_HADAMARD;
    // A recurrence must forget, or it would overflow.
    case SLOT(OP_GATED_DELTA_NET, 1): *contents = (struct contents){.fill = FILL_UNIT_ROWS}; break;
    case SLOT(OP_GATED_DELTA_NET, 6): *contents = (struct contents){1, below(sources[5]->ne[1]).most}; break;
    case SLOT(OP_GATED_DELTA_NET, 3):
    case SLOT(OP_GATED_DELTA_NET, 8):
    case SLOT(OP_SSM_SCAN, 3): *contents = (struct contents){-1, -0.1F}; break;
    case SLOT(OP_SSM_SCAN, 6): *contents = below(sources[0]->ne[3]); break;
    case SLOT(OP_GATED_DELTA_NET, 4):
    case SLOT(OP_GATED_LINEAR_ATTN, 3):
    case SLOT(OP_RWKV_WKV6, 4):
    case SLOT(OP_RWKV_WKV7, 1): *contents = (struct contents){0.25F, 0.75F}; break;
    case SLOT(OP_RWKV_WKV7, 4):
    case SLOT(OP_RWKV_WKV7, 5): *contents = (struct contents){-0.1F, 0.1F}; break;
    default: return false;
    }
    return true;
}
