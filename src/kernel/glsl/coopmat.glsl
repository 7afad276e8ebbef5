// Shaders that use cooperative matrices include this. Only they may compute in f16.
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require

#include "kernel/coopmat.h"

// A tile is [TILE_M, TILE_K] times [TILE_K, TILE_N], each side 8 or 16.
// A lowering sets them with MATRIX_SHAPE_CONSTANTS.
layout(constant_id = COOPMAT_M_CONSTANT) const uint TILE_M = 16;
layout(constant_id = COOPMAT_N_CONSTANT) const uint TILE_N = 16;
layout(constant_id = COOPMAT_K_CONSTANT) const uint TILE_K = 16;

#define LeftTile coopmat<float16_t, gl_ScopeSubgroup, TILE_M, TILE_K, gl_MatrixUseA>
#define RightTile coopmat<float16_t, gl_ScopeSubgroup, TILE_K, TILE_N, gl_MatrixUseB>
#define SumTile coopmat<float, gl_ScopeSubgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor
#define COLUMN_MAJOR gl_CooperativeMatrixLayoutColumnMajor

// Orders the accesses to shared memory that one subgroup has to itself.
void subgroup_shared_barrier() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}
