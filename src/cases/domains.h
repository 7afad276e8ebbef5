// What a self-test must know of an op to make a small, valid case from any node of it. An op that is not
// listed here is tested at its full size, on floats from -2 to 2 and integers of 0.
#pragma once

#include "cases/fill.h"
#include "kernel/node.h"

// In place of a letter: the two sides of a copy are tied by the order of their elements, whatever their
// shapes.
#define AXES_OF_A_COPY "="

// The axes of the result and then of each source, as in einsum: "abc abc ai bc". Dimensions that share a
// letter may shrink together by one ratio, while those of extent 1 stay. One with a dot, or with no letter,
// may not.
const char *domain_axes(const struct node *node);
// Operand 0 is the result.
char domain_letter(const char *axes, int operand, int dim);

// Whether the op only moves elements of one type, so that any bytes will do for them.
bool domain_is_bytes(const struct node *node);

// False if the op takes anything in this slot. Indices are in range, and those that are written to differ.
bool domain_contents(const struct node *node, int slot, struct contents *contents);
