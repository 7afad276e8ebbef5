// The online softmax of the direct kernel, from a block's products to its weights.
//
// Vulkan does not say which row an element of a tile belongs to, so nothing is reduced along rows in the usual course.
// A row's terms are loaded as tiles with a stride of 0, and its max is looked for only once a score has passed it by far.

layout(constant_id = ATTENTION_SOFT_CAP_CONSTANT) const bool HAS_SOFT_CAP = false;

#define HalfTile coopmat<float16_t, gl_ScopeSubgroup, TILE_M, TILE_N, gl_MatrixUseAccumulator>

// A weight is exp2(score - running max), and the running max is kept WEIGHT_SHIFT under the score that set it. That
// keeps small weights out of f16's subnormals. It moves before a weight would pass 2^MOST_EXPONENT.
const float WEIGHT_SHIFT = 7, MOST_EXPONENT = 15;

void scale_products() {
    FOR(row_tile, ROW_TILES) {
        SumTile scales;
        LOAD_ROW_TERMS(scales, product_scales, row_tile);
        FOR(i, CELL_TILES) FOR(j, scales.length()) {
            precise const float product = scores[row_tile][i][j], scaled = product * scales[j];
            scores[row_tile][i][j] = HAS_SOFT_CAP ? soft_capped(product, scales[j]) * (args.soft_cap * LOG2_E) : scaled;
        }
    }
}

void add_mask(uint block) {
    FOR(part, CELLS / AREA_CELLS) {
        subgroup_shared_barrier();
        FOR(pass, ROW_PASSES) {
            AREA_SLOT(pass) = load_mask_f16x8(token_of(AREA_ROW(pass)), block + part * AREA_CELLS + LANE % 4 * 8);
            multipliers[AREA_ROW(pass)] = mask_factor(AREA_ROW(pass));
        }
        subgroup_shared_barrier();
        FOR(row_tile, ROW_TILES) FOR(i, AREA_CELLS / TILE_N) {
            HalfTile halves;
            SumTile factors;
            coopMatLoad(halves, areas, AREA_OF(row_tile) + i * TILE_N / 8, AREA_STRIDE, ROW_MAJOR);
            LOAD_ROW_TERMS(factors, multipliers, row_tile);
            const SumTile mask = SumTile(halves);
            const uint cell_tile = part * AREA_CELLS / TILE_N + i;
            FOR(j, mask.length()) {
                scores[row_tile][cell_tile][j] = score_of(scores[row_tile][cell_tile][j], 1, mask[j], factors[j]);
            }
        }
    }
    subgroup_shared_barrier();
}

// Each row's largest score is in one of its columns.
SumTile largest_scores(uint row_tile) {
    SumTile largest = scores[row_tile][0];
    FOR(i, CELL_TILES - 1) FOR(j, largest.length()) {
        largest[j] = max(largest[j], scores[row_tile][i + 1][j]);
    }
    return largest;
}

// Of the whole subgroup. As integers, positive floats keep their order.
bool has_passed_a_max() {
    int exponent = 0;
    FOR(row_tile, ROW_TILES) {
        SumTile maxima;
        LOAD_ROW_TERMS(maxima, running_maxima, row_tile);
        const SumTile largest = largest_scores(row_tile);
        FOR(j, maxima.length()) {
            exponent = max(exponent, floatBitsToInt(largest[j] - maxima[j]));
        }
    }
    return subgroupAny(exponent > floatBitsToInt(MOST_EXPONENT));
}

// Leaves each row's rescale in `multipliers`.
void move_running_maxima() {
    FOR(row_tile, ROW_TILES) FOR(i, 16 / TILE_N) {
        coopMatStore(largest_scores(row_tile), areas, AREA_OF(row_tile) + i * TILE_N / 4, AREA_STRIDE, ROW_MAJOR);
    }
    subgroup_shared_barrier();
    FOR(pass, ROW_PASSES) {
        const vec4 four = uintBitsToFloat(AREA_SLOT(pass));
        const float found = max_of_four_lanes(max(max(four.x, four.y), max(four.z, four.w)));
        if (LANE % 4 == 0) {
            const float old_max = running_maxima[AREA_ROW(pass)];
            precise const float new_max = found - old_max > MOST_EXPONENT ? found - WEIGHT_SHIFT : old_max;
            running_maxima[AREA_ROW(pass)] = new_max;
            multipliers[AREA_ROW(pass)] = exp2(old_max - new_max);
        }
    }
    subgroup_shared_barrier();
}

void weigh_scores() {
    FOR(part, CELLS / AREA_CELLS) {
        FOR(row_tile, ROW_TILES) {
            SumTile maxima;
            LOAD_ROW_TERMS(maxima, running_maxima, row_tile);
            FOR(i, AREA_CELLS / TILE_N) {
                SumTile powers = scores[row_tile][part * AREA_CELLS / TILE_N + i];
                FOR(j, powers.length()) {
                    precise const float exponent = powers[j] - maxima[j];
                    powers[j] = exp2(exponent);
                }
                coopMatStore(HalfTile(powers), areas, AREA_OF(row_tile) + i * TILE_N / 8, AREA_STRIDE, ROW_MAJOR);
            }
        }
        subgroup_shared_barrier();
        FOR(row_tile, ROW_TILES) FOR(i, AREA_CELLS / TILE_K) {
            coopMatLoad(weights[row_tile][part * AREA_CELLS / TILE_K + i], areas, AREA_OF(row_tile) + i * TILE_K / 8, AREA_STRIDE, ROW_MAJOR);
        }
        subgroup_shared_barrier();
    }
}
