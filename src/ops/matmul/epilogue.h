// What a matmul kernel does to its sums before it stores them:
//
//   result = chain(sums)                                            or, with the MoE combine,
//   result = tail(sum over a token's slots of head(sums) * weight)  or, with a gate,
//   result = GLU(chain(the gate's sums), chain(sums))
//
// The combine rounds each product and each sum, from slot 0 on, as the nodes that it stands for would.
#ifndef SCORIA_MATMUL_EPILOGUE_H
#define SCORIA_MATMUL_EPILOGUE_H

#include "kernel/chain.h"

// The first of CHAIN_CONSTANTS.
#define EPILOGUE_CHAIN_CONSTANT 20

#define EPILOGUE_OPERANDS 4
#define EPILOGUE_PARAMETERS 4
// With a gate the chain has at most so many operands, and the gate's follow them. The parameters are the
// GLU's.
#define EPILOGUE_GATE_OPERANDS 2

SHARED_STRUCT(epilogue_arguments) {
    u64 slot_weights;
    u64 operands[EPILOGUE_OPERANDS];
    f32 parameters[EPILOGUE_PARAMETERS];
};

#ifndef VULKAN
// The zero value stores the sums as they are.
struct epilogue {
    struct chain chain;
    const struct value *slot_weights; // packed f32 [1, used, tokens]; NULL without the combine
    struct gate {
        const struct value *weights; // laid out like the matmul's; NULL without a gate
        struct chain chain;          // the same steps, with other operands
        struct glu glu;
    } gate;
};

static inline bool epilogue_fits(const struct epilogue *epilogue) {
    return chain_fits(&epilogue->chain, EPILOGUE_OPERANDS, EPILOGUE_PARAMETERS);
}

static inline void epilogue_specialise(const struct epilogue *epilogue, struct gpu_kernel *kernel) {
    chain_specialise(&epilogue->chain, kernel, EPILOGUE_CHAIN_CONSTANT);
}

// For a dispatch that stores `count` result columns of `m` floats, from column `first` on.
epilogue_arguments epilogue_bind(struct builder *builder, const struct epilogue *epilogue, uint64_t m,
                                 uint64_t first, uint64_t count);
#endif

#endif
