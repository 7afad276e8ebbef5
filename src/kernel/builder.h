// What a lowering works with. It either emits dispatches and returns true, or declines with a reason.
//
// A lowering runs several times and must do the same each time: as a dry run for supports_op and for fusion,
// then on virtual addresses, and last on the real ones. So it may look at an address's alignment, up to 256
// bytes, and at overlap within one storage, but at nothing else of it. No decline may depend on an address.
//
// Before it runs: the result is not empty, every extent and row count of the result and its sources is
// below 2^31, and every offset and stride of a float or integer value is a multiple of its element size.
#pragma once

#include "gpu/program.h"
#include "kernel/coopmat.h"
#include "kernel/denylist.h"
#include "kernel/node.h"

#define DISPATCH_MAX_BINDINGS 24
// The most temporaries that one lowering may hold. Larger work is done in pieces that reuse them.
#define MAX_SCRATCH_BYTES (96 * MIB)
// Up to this many tokens the arithmetic is fixed, so that a token gets the same bits alone and in a batch.
#define MAX_FIXED_TOKENS 8

struct match;
struct selector;

// What a graph is compiled for.
struct target {
    const struct gpu_caps *caps;
    struct gpu_device *device; // NULL in a dry run, and for a device that is only described
    struct selector *selector; // NULL takes each family's default variant, untested
    uint64_t scratch_limit;    // MAX_SCRATCH_BYTES, or a small fraction of it in tests
    const struct denylist *denylist;
};

// How a dispatch uses an operand. Barriers, liveness and the check for aliasing follow from these alone.
enum access {
    ACCESS_READ,
    // The operand is laid out like the root's result, and each element is read only before that element of
    // the result is written, by the same thread. So the two may share their bytes.
    ACCESS_READ_IN_PLACE,
    // The kernel is right although the group writes to the same storage, as to a row of a cache that it
    // reads.
    ACCESS_READ_OVERWRITTEN,
    ACCESS_WRITE,
    ACCESS_READ_WRITE,
};

struct binding {
    struct range range;
    enum access access;
};

static inline bool binding_reads(const struct binding *binding) {
    return binding->access != ACCESS_WRITE;
}

static inline bool binding_writes(const struct binding *binding) {
    return binding->access >= ACCESS_WRITE;
}

// A lowering's request. Its operands are those that were bound since the last one.
struct dispatch {
    struct gpu_kernel kernel;
    uint32_t grid[3]; // in workgroups; an axis left at 0 counts as 1
    const void *arguments;
    size_t argument_bytes;
    uint64_t bytes; // moved; leave 0 when that is the sum of the operands
    uint64_t flops;
    bool is_copy; // of its one read to its one write, byte for byte
};

// In a dispatch's initialiser. Arguments that are too large for a launch do not compile.
#define WITH_ARGUMENTS(value) \
    .arguments = &(value),    \
    .argument_bytes = sizeof(char[sizeof(value) <= GPU_MAX_ARGUMENT_BYTES ? (int)sizeof(value) : -1])
// The first three constants of a shader that includes kernel/glsl/coopmat.glsl.
#define MATRIX_SHAPE_CONSTANTS(caps)                                                  \
    [COOPMAT_M_CONSTANT] = (caps)->matrix.m, [COOPMAT_N_CONSTANT] = (caps)->matrix.n, \
    [COOPMAT_K_CONSTANT] = (caps)->matrix.k

// An emitted dispatch.
struct bound_dispatch {
    struct gpu_launch launch;
    struct binding bindings[DISPATCH_MAX_BINDINGS];
    int binding_count;
    bool is_copy;
};

// What lowerings have emitted. The zero value is empty.
struct code {
    struct bound_dispatch *dispatches;
    size_t dispatch_count, dispatch_capacity;
    // builder_temporary hands these out in order, and adds one at a virtual address when it has none left. So
    // a second run over the same temporaries gets the addresses that have been assigned to them.
    struct storage *temporaries;
    size_t temporary_count, temporary_capacity, temporaries_taken;
    size_t first_window; // the number of the first temporary's virtual window
};

// Each storage has a window of virtual addresses to itself.
#define WINDOW_BITS 40

static inline uint64_t window_address(size_t window) {
    return (uint64_t)(window + 1) << WINDOW_BITS;
}

static inline size_t window_of(uint64_t address) {
    return (size_t)(address >> WINDOW_BITS) - 1;
}

void code_finish(struct code *code);
// Lays the temporaries out one after another, for the next run. Returns their bytes in all.
uint64_t code_place_temporaries(struct code *code, uint64_t address);
// Of `count` dispatches from `first` on, to be run one after another.
void code_list_launches(const struct code *code, size_t first, size_t count, struct gpu_launch *launches);
// All of them, in the same way. NULL on failure.
struct gpu_program *code_record(const struct code *code, struct gpu_device *device, struct error *error);

#define MAX_LOWERING_KERNELS 8

// Different kernels of one lowering. The zero value is empty.
struct kernel_set {
    int count;
    struct gpu_kernel kernels[MAX_LOWERING_KERNELS];
};

bool kernel_set_holds(const struct kernel_set *set, const struct gpu_kernel *kernel);
// Fails if it is full.
bool kernel_set_add(struct kernel_set *set, const struct gpu_kernel *kernel);

// For one lowering. Its caller sets the first four fields, and families use only the functions below.
struct builder {
    const struct target *target;
    struct code *code;          // NULL in a dry run
    struct match *match;        // NULL unless the lowering is a fusion rule
    struct kernel_set *kernels; // unless NULL, gets those that are emitted, in a dry run too
    struct error reason;
    bool has_unknown_mode; // is the reason
    uint64_t scratch_bytes;
    struct binding bindings[DISPATCH_MAX_BINDINGS];
    int binding_count;
};

typedef bool lowering(struct builder *builder, struct node *node);

static inline const struct gpu_caps *builder_caps(const struct builder *builder) {
    return builder->target->caps;
}

static inline uint64_t builder_scratch_limit(const struct builder *builder) {
    return builder->target->scratch_limit;
}

// A size that suits MAX_SCRATCH_BYTES, scaled down with the scratch limit.
static inline uint64_t builder_scaled(const struct builder *builder, uint64_t size) {
    return divide_up(size, MAX_SCRATCH_BYTES / builder_scratch_limit(builder));
}

// `wanted`, a power of two, brought between one subgroup and the device's largest workgroup.
uint32_t builder_threads(const struct builder *builder, uint64_t wanted);

// For the argument that a kernel passes to report_index (kernel/glsl/index_report.glsl).
uint64_t builder_index_report(const struct builder *builder);

// Returns false.
bool builder_decline(struct builder *builder, const char *format, ...) PRINTF_LIKE(2);
// For a value of a word that this op does not know. Such a node is not left to the CPU either, which may
// ignore it.
bool builder_decline_mode(struct builder *builder, const char *mode, int32_t value);
// Declines unless the value is present and has this type. `role` names it in the reason.
bool builder_require_type(struct builder *builder, const struct value *value, enum ggml_type type,
                          const char *role);
// What every lowering may take for granted of a node's result and sources.
bool builder_check_layouts(struct builder *builder, const struct node *node);

// These make an operand of the next dispatch, and return what goes into its arguments. An empty range or a
// NULL value is no operand. A range lies within one storage.
uint64_t bind_range(struct builder *builder, enum access access, struct range range);

static inline uint64_t bind_value(struct builder *builder, enum access access, const struct value *value) {
    return bind_range(builder, access, value_range(value));
}

static inline strided bind_strided(struct builder *builder, enum access access, const struct value *value) {
    bind_value(builder, access, value);
    return value_strided(value);
}

void builder_emit(struct builder *builder, const struct dispatch *dispatch);

// Uninitialised memory for this lowering's dispatches, aligned to 256 bytes. If a later lowering fills a
// temporary by the same dispatch from the same values, the two are merged, so nothing need be cached by hand.
struct range builder_temporary(struct builder *builder, uint64_t bytes);
// The same as a packed value. An extent of 0 counts as 1.
struct value builder_temporary_value(struct builder *builder, enum ggml_type type,
                                     const int64_t ne[GGML_MAX_DIMS]);
