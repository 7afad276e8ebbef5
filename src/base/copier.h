// A memcpy on several cores, since one does not keep up with PCIe. Its threads stay awake between copies that
// follow closely, and sleep otherwise.
#pragma once

#include <stddef.h>

struct copier;

// NULL when out of memory. No thread starts before the first large copy.
struct copier *copier_create(void);
// Takes NULL.
void copier_destroy(struct copier *copier);
// One thread at a time.
void copier_copy(struct copier *copier, void *target, const void *source, size_t bytes);
