// Every weight format, and random weights in it.
#pragma once

#include "cases/fill.h"
#include "kernel/formats/list.h"

#define FORMAT_TYPE(name, number, ...) (enum ggml_type)(number),
static const enum ggml_type weight_types[] = {FORMATS(FORMAT_TYPE)};
// llama.cpp v0.4.0 lacks the last.
#define WEIGHT_TYPE_COUNT (COUNT_OF(weight_types) - !HOST_HAS_NEWER_MODES)
