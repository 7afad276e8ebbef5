// Tiles of signed bytes, after coopmat.glsl. TILE_M, TILE_N and TILE_K are then the sides of the device's int8 shape.
#extension GL_EXT_shader_explicit_arithmetic_types_int8 : require

#define LeftByteTile coopmat<int8_t, gl_ScopeSubgroup, TILE_M, TILE_K, gl_MatrixUseA>
#define RightByteTile coopmat<int8_t, gl_ScopeSubgroup, TILE_K, TILE_N, gl_MatrixUseB>
#define IntegerTile coopmat<int, gl_ScopeSubgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>
