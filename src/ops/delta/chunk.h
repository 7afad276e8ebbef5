// What the preparation kernel leaves for the scan about one chunk of one head. With S the state before the
// chunk, as [key channel, value column], and V its values:
//     R = V - keys S        outputs = queries S + mixing R        next S = decays * S + writes R
#ifndef SCORIA_OPS_DELTA_CHUNK_H
#define SCORIA_OPS_DELTA_CHUNK_H

#define CHUNK_TOKENS 16

// Matrices are stored in square blocks of CHUNK_TOKENS a side, one after another along the key channels.
// A block is two row-major f16 matrices, high parts and then low parts, whose sum carries 22 bits.
#define CHUNK_PART_BYTES (2 * CHUNK_TOKENS * CHUNK_TOKENS)
#define CHUNK_BLOCK_BYTES (2 * CHUNK_PART_BYTES)
#define CHUNK_MATRIX_BYTES(head_size) ((head_size) / CHUNK_TOKENS * CHUNK_BLOCK_BYTES)

#define CHUNK_UNITS 0                        // f32 [4]: what 1 stands for in keys, queries, writes and mixing
#define CHUNK_DECAYS CHUNK_BLOCK_BYTES       // f32 [1 or key channels]
#define CHUNK_MIXING (2 * CHUNK_BLOCK_BYTES) // tokens x tokens
#define CHUNK_KEYS (3 * CHUNK_BLOCK_BYTES)   // tokens x key channels
#define CHUNK_QUERIES(head_size) (CHUNK_KEYS + CHUNK_MATRIX_BYTES(head_size))    // tokens x key channels
#define CHUNK_WRITES(head_size) (CHUNK_KEYS + 2 * CHUNK_MATRIX_BYTES(head_size)) // key channels x tokens
#define CHUNK_BYTES(head_size) (CHUNK_KEYS + 3 * CHUNK_MATRIX_BYTES(head_size))

// The scan's shared memory, in vec4s, for a workgroup of `columns` value columns. Pitches are padded against
// bank conflicts. A subgroup's region holds either two f16 parts of its band of the state, or two [token,
// column] matrices.
#define SCAN_STATE_PITCH(columns) ((columns) / 8 + 1)
#define SCAN_MATRIX_PITCH(row_vec4s) ((row_vec4s) + 2)
#define SCAN_REGION(f16_band, matrix) (2 * ((f16_band) > (matrix) ? (f16_band) : (matrix)))
#define SCAN_LINES(columns) ((columns) + CHUNK_TOKENS) // accuracy.glsl has two counts for each

// In the compact scan a column of the state takes one line in f32, and one in two f16 parts. With lines of
// one length, a compiler would keep the offsets that they share in registers. The f16 parts lie in one array
// with two [token, column] matrices, and at the end with the regions.
#define COMPACT_STATE_LINE(head_size) ((head_size) / 4 + 2)
#define COMPACT_LINE(head_size) ((head_size) / 4 + 1)
#define COMPACT_STAGED(rows) ((rows) * 4) // of a block, in both parts
#define COMPACT_REGION(channels, matrix_pitch) ((channels) * (matrix_pitch))
#define COMPACT_OPERANDS(head_size, columns, matrix_pitch) \
    ((columns) * COMPACT_LINE(head_size) + (matrix_pitch) * 2 * CHUNK_TOKENS)
#define COMPACT_EXCHANGE(head_size, columns, matrix_pitch)                                        \
    (COMPACT_OPERANDS(head_size, columns, matrix_pitch) > COMPACT_REGION(head_size, matrix_pitch) \
         ? COMPACT_OPERANDS(head_size, columns, matrix_pitch)                                     \
         : COMPACT_REGION(head_size, matrix_pitch))

#endif
