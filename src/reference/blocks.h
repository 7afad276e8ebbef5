// Weights of any format, made from random bytes. They reach codes and scales that no quantiser would write.
#pragma once

#include "ggml.h"

// Draws a row's bytes again and again until each block's largest magnitude is from `least` to `most`.
void blocks_draw(enum ggml_type type, int64_t depth, float least, float most, uint64_t *random, void *row);
