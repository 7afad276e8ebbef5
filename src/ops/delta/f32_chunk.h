// The chunked form in f32, for scalar gates. With S the state before a chunk, and for each of its tokens t:
//     e[t] = v[t] - decay[t] S'k[t]
//     o[t] = unit[t] (decay[t] S'q[t] + sum over s <= t of mixing[t][s] e[s])
//     next S = chunk decay S + sum over t of k[t] (sum over s <= t of writes[t][s] e[s])'
// `decay` counts from the start of the chunk, and q and k have been multiplied by their factors.
#ifndef SCORIA_OPS_DELTA_F32_CHUNK_H
#define SCORIA_OPS_DELTA_F32_CHUNK_H

#define F32_CHUNK_TOKENS 4
// The lanes that share four value columns: one for each token and column of a chunk.
#define F32_TEAM_LANES 16
// The tokens that the scan stages at a time.
#define F32_BLOCK_TOKENS 8

// The vec4s that the preparation leaves for each token. In the two rows, element j is that of token t ^ j.
#define F32_WRITES 0
#define F32_MIXING 1
#define F32_SCALARS 2 // decay, chunk decay, unit
#define F32_FACTORS 3 // of the query and of the key
#define F32_TOKEN_VEC4S 4

#endif
