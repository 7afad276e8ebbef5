#pragma once
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
extern char knob_variant[256];
static inline uint32_t knob(const char *name, uint32_t usual) {
    const char *v = strstr(knob_variant, name);
    return v ? (uint32_t)atoi(v + strlen(name) + 1) : usual;
}
