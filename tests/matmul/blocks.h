// Every weight format, and random weights in it.
#pragma once

#include "cases/fill.h"
#include "kernel/formats/list.h"

#define FORMAT_TYPE(stem, type) GGML_TYPE_##type,
static const enum ggml_type weight_types[] = {FORMATS(FORMAT_TYPE)};
