#include "drivers/gpus.h"

#include <string.h>

// RDNA3 gives a lane a whole row of the left tile, and repeats the tile in the upper half of the subgroup.
#define RDNA3_LAYOUT {.parts = 1, .part_stride = 1, .row_lanes = 16, .row_stride = 1, .cluster = 2}
// RDNA4 gives each half of the subgroup half of every row.
#define RDNA4_LAYOUT {.parts = 2, .part_stride = 16, .row_lanes = 16, .row_stride = 1, .cluster = 8}

// ANV spreads a row over 8 lanes, which is more than the direct GEMM takes.
static const struct known_gpu gpus[] = {
    {"navi31", "NAVI31", true, RDNA3_LAYOUT},
    {"strix1", "STRIX1", true, RDNA3_LAYOUT},
    {"gfx1201", "GFX1201", true, RDNA4_LAYOUT},
    {"navi21", "NAVI21", false},
    {"vega20", "VEGA20", false},
    {"bmg", "BMG", true},
    {"lnl", "LNL", true},
    {"ptl", "PTL", true},
    {"dg2", "DG2", true},
    {"tgl", "TGL", false},
};

const struct known_gpu *known_gpu_named(const char *name) {
    for (size_t i = 0; i < COUNT_OF(gpus); i++) {
        if (strcmp(gpus[i].name, name) == 0) {
            return &gpus[i];
        }
    }
    return NULL;
}
