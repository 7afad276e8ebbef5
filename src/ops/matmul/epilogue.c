#include "ops/matmul/epilogue.h"

epilogue_arguments epilogue_bind(struct builder *builder, const struct epilogue *epilogue, uint64_t m,
                                 uint64_t first, uint64_t count) {
    epilogue_arguments arguments = {0};
    const struct chain_columns stored = {m, first, count, .is_result = true};
    struct chain_columns summed = stored;
    if (epilogue->slot_weights) {
        const uint64_t slots = (uint64_t)epilogue->slot_weights->ne[1];
        summed = (struct chain_columns){m, first * slots, count * slots};
        arguments.slot_weights =
            bind_value(builder, ACCESS_READ, epilogue->slot_weights) + sizeof(float) * summed.first;
    }
    chain_bind(builder, &epilogue->chain, &summed, &stored, arguments.operands, arguments.parameters);
    if (epilogue->gate.weights) {
        chain_bind(builder, &epilogue->gate.chain, &stored, &stored,
                   arguments.operands + EPILOGUE_GATE_OPERANDS, arguments.parameters);
        arguments.parameters[0] = epilogue->gate.glu.alpha;
        arguments.parameters[1] = epilogue->gate.glu.limit;
    }
    return arguments;
}
