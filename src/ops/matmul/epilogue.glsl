// The chain of epilogue.h, for a kernel whose arguments have an `epilogue`.
#define CHAIN(name) epilogue_##name
#define CHAIN_FIRST_CONSTANT EPILOGUE_CHAIN_CONSTANT
#define CHAIN_ARGUMENTS args.epilogue
#include "kernel/glsl/chain.glsl"

// Without the combine, the whole epilogue.
vec4 run_epilogue(vec4 sums, ChainPlace place) {
    return epilogue_run(0, epilogue_length, sums, place);
}
