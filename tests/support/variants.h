// Forcing kernel variants by name, as SCORIA_VARIANT does, and telling which ones a scene runs.
#pragma once

#include "kernel/variant.h"
#include "support/scene.h"

// For the backends that are created on this device from now on. "" forces nothing.
void force_variants(struct gpu_device *device, const char *names);
// A new backend on Scoria0, which the caller frees.
ggml_backend_t backend_forcing(const char *names);

// The main kernel of the scene's first dispatch whose variant has a name that starts so. Its shader is NULL
// if there is none.
struct gpu_kernel scene_variant_kernel(const struct scene *scene, const char *prefix);

// Whether the scene, which is on backend_forcing(name), runs that variant. If not, this prints the name and
// the selector's reason, and fails the test if there is no reason.
bool scene_runs_forced(const struct scene *scene, const char *name);
