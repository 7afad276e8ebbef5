// What the kernels share: where a workgroup's rows and cells are, and which cells count.
// Arithmetic that reaches the result is `precise`, so that a row gets the same bits whatever ROWS is.

#include "ops/attention/result_row.glsl"
#include "ops/attention/scores.glsl"

layout(constant_id = ATTENTION_ROWS_CONSTANT) const uint ROWS = 16;
layout(constant_id = ATTENTION_KEY_TYPE_CONSTANT) const uint KEY_TYPE = 1;
layout(constant_id = ATTENTION_VALUE_TYPE_CONSTANT) const uint VALUE_TYPE = 1;
layout(constant_id = ATTENTION_LISTED_CONSTANT) const uint LISTED = 0;
layout(constant_id = ATTENTION_MASK_IN_F16X8_CONSTANT) const bool MASK_IN_F16X8 = false; // there is a mask, and its rows are aligned f16x8s

const bool SPARSE = LISTED == LISTED_SPARSE;

struct Tile {
    uint batch, first_head, split;
    uint first_row, rows; // rows count tokens times the heads of the group
    uint first_cell, cells;
    u64 keys, values, mask, cache_rows;
} tile;

// A bit for each cell of the KV split: whether any row of the tile attends to it. Sparse indices have only their mask.
shared uint live_cells[ATTENTION_LIVE_WORDS];
#ifdef FINDS_BIASED_CELLS
// A word for each 32 cells, which is 0 if their mask is +0 in every row of the tile.
shared uint biased_cells[ATTENTION_LIVE_WORDS];
#endif

// Here a tile has the rows of one token, and its KV split is a part of that token's sparse indices.
void follow_sparse_indices(uint index) {
    const uint token_tiles = divide_up(args.group, ROWS), token = index / token_tiles;
    const uint first_member = index % token_tiles * ROWS, room = args.split_cells * args.splits;
    tile.first_row = token * args.group + first_member;
    tile.rows = min(ROWS, args.group - first_member);

    const u64 indices = args.cache_rows + (u64(tile.batch) * args.tokens + token) * SPARSE_BYTES(room);
    const uint count = load_u32(indices);
    const bool fit = count <= room;
    const uint cells = fit ? divide_up(count, 8) * 8 : args.cells;
    const uint split_cells = fit ? args.split_cells : divide_up(cells, args.splits * 8) * 8;
    const u64 whole_mask = head_address(args.mask, 0, tile.batch % args.mask_batches) + token * args.mask.row_stride;
    tile.first_cell = tile.split * split_cells;
    tile.cells = min(split_cells, cells - min(cells, tile.first_cell));
    tile.mask = (fit ? indices + SPARSE_HEADER_BYTES : whole_mask) + tile.first_cell * 2;
    tile.cache_rows = fit ? indices + SPARSE_CELLS_OFFSET(room) + tile.first_cell * 4 : 0;
}

// `index` counts the tiles of one group of heads.
void find_tile(uint index) {
    const uint groups = args.heads / args.group, all_rows = args.tokens * args.group;
    tile.batch = GROUP.y / groups;
    tile.first_head = GROUP.y % groups * args.group;
    tile.split = args.first_split + GROUP.z;
    tile.keys = head_address(args.keys, tile.first_head / args.key_ratio, tile.batch);
    tile.values = head_address(args.values, tile.first_head / args.value_ratio, tile.batch);
    if (SPARSE) {
        follow_sparse_indices(index);
        return;
    }
    // The last tokens of a causal prompt have the most to do, so they start first.
    tile.first_row = (divide_up(all_rows, ROWS) - 1 - index) * ROWS;
    tile.rows = min(ROWS, all_rows - tile.first_row);
    tile.first_cell = tile.split * args.split_cells;
    tile.cells = min(args.split_cells, args.cells - tile.first_cell);
    tile.mask = head_address(args.mask, tile.first_head % args.mask_heads, tile.batch % args.mask_batches) +
                tile.first_cell * 2;
    tile.cache_rows = args.cache_rows + (u64(tile.batch) * args.cells + tile.first_cell) * 4;
}

// Rows past the tile's last one repeat it.
uint token_of(uint row) {
    return (tile.first_row + min(row, tile.rows - 1)) / args.group;
}

uint head_of(uint row) {
    return tile.first_head + (tile.first_row + min(row, tile.rows - 1)) % args.group;
}

u64 query_address(uint row) {
    return head_address(args.queries, head_of(row), tile.batch) + token_of(row) * args.queries.row_stride;
}

// `cell` counts within the KV split. One past the end, or listed outside the cache, gives some row that exists.
uint cache_row(uint operand, uint cell) {
    cell = min(cell, tile.cells - 1);
    if (SPARSE) {
        return min(tile.cache_rows != 0 ? load_u32(tile.cache_rows + cell * 4) : tile.first_cell + cell, args.last_cache_row);
    }
    return (LISTED & operand) != 0 ? min(load_u32(tile.cache_rows + cell * 4), args.last_cache_row)
                                   : tile.first_cell + cell;
}

u64 key_address(uint cell) {
    return tile.keys + cache_row(LISTED_KEYS, cell) * args.keys.row_stride;
}

u64 value_address(uint cell) {
    return tile.values + cache_row(LISTED_VALUES, cell) * args.values.row_stride;
}

u64 mask_address(uint token, uint cell) {
    return tile.mask + (SPARSE ? 0 : token) * args.mask.row_stride + cell * 2;
}

// The bits of an f16. Cells past the end are masked. An open cell whose listed row is past the cache gets NaN,
// which its score carries into the whole result row.
uint load_mask(uint token, uint cell) {
    const uint MASKED = MASKED_PAIR >> 16, F16_NAN = 0x7e00;
    const int row = (LISTED & LISTED_MASK) != 0 && cell < tile.cells ? load_i32(tile.cache_rows + cell * 4) : 0;
    if (cell >= tile.cells || row < 0) {
        return MASKED;
    }
    const uint mask = args.mask.address == 0 ? 0 : load_u16(mask_address(token, cell));
    return uint(row) > args.last_cache_row && mask != MASKED ? F16_NAN : mask;
}

// The same for eight cells from a multiple of eight.
uvec4 load_mask_f16x8(uint token, uint cell) {
    uvec4 pairs = uvec4(MASKED_PAIR);
    if (!MASK_IN_F16X8) {
        UNROLL for (uint i = 0; i < 4; i++) {
            pairs[i] = load_mask(token, cell + 2 * i) | load_mask(token, cell + 2 * i + 1) << 16;
        }
    } else if (cell < tile.cells) {
        pairs = load_u32x4(mask_address(token, cell));
    }
    return pairs;
}

// The bits of 32 cells, of which each of four neighbouring lanes brings eight, as open_bits takes them.
uint live_word(uvec4 unmasked) {
    uint bits = open_bits(unmasked) << (LANE % 4 * 8);
    bits |= subgroupShuffleXor(bits, 1);
    return bits | subgroupShuffleXor(bits, 2);
}

// Fills live_cells for whole blocks of `block` cells. A barrier must follow.
void find_live_cells(uint block) {
    const uint AT_ONCE = MASK_IN_F16X8 ? (ROWS + 7) / 8 : 1;
    const uint first_token = token_of(0), last_token = args.mask.address == 0 ? first_token : token_of(ROWS);
    const uint cells = SPARSE ? 0 : divide_up(tile.cells, block) * block;
    for (uint first = 0; first < cells; first += THREADS * 8) {
        const uint cell = first + THREAD * 8;
        uvec4 unmasked = uvec4(0), biases = uvec4(0);
        for (uint token = first_token; token <= last_token; token += AT_ONCE) {
            UNROLL for (uint i = 0; i < AT_ONCE; i++) {
                const uvec4 pairs = load_mask_f16x8(min(token + i, last_token), cell);
                unmasked |= pairs ^ MASKED_PAIR;
                biases |= pairs;
            }
        }
        const uint bits = live_word(unmasked);
        if (LANE % 4 == 0 && cell < cells) {
            live_cells[cell / 32] = bits;
        }
#ifdef FINDS_BIASED_CELLS
        const uint biased = live_word(biases);
        if (LANE % 4 == 0 && cell < cells) {
            biased_cells[cell / 32] = biased;
        }
#endif
    }
}

bool is_live(uint cell) {
    return SPARSE ? load_mask(0, cell) != MASKED_PAIR >> 16 : (live_cells[cell / 32] >> (cell % 32) & 1) != 0;
}

// The first block of `block` cells, from `cell` on, that has a live cell. With none, a cell past the end.
uint next_live_block(uint cell, uint block) {
    for (; !SPARSE && cell < tile.cells; cell += SUBGROUP_SIZE * 32) {
        const uint mine = cell + LANE * 32;
        const uvec4 found = subgroupBallot(mine < tile.cells && live_cells[min(mine, tile.cells - 1) / 32] != 0);
        if (found != uvec4(0)) {
            return cell + subgroupBallotFindLSB(found) * 32 / block * block;
        }
    }
    return cell;
}

float mask_factor(uint row) {
    return mask_factor_of_head(head_of(row));
}

u64 target_address(uint row) {
    const uint index = (tile.batch * args.tokens + token_of(row)) * args.heads + head_of(row);
    if (args.splits == 1) {
        return args.target + u64(index) * (args.value_width * 4);
    }
    return args.target + u64(index * args.splits + tile.split) * PARTIAL_BYTES(args.value_width) + PARTIAL_HEADER_BYTES;
}

// One thread calls this for each row. Returns what its weighted values are multiplied by before they are stored.
float finish_row(uint row, float running_max, float sum) {
    if (args.splits == 1) {
        return normaliser(head_of(row), running_max, sum);
    }
    if (row < tile.rows) {
        store_f32x2(target_address(row) - PARTIAL_HEADER_BYTES, vec2(running_max, sum));
    }
    return 1;
}
