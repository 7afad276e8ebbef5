// From ggml's tensors to values and nodes.
#pragma once

#include "compile/compile.h"

// Whether the node computes anything. Views, empty results and branches that were not selected do not.
bool tensor_runs(const struct ggml_tensor *node);

// Imports the nodes that run. Every tensor must be in the memory of `device`, unless that is NULL. A node
// with a mode that ggml does not define is an error. Call graph_finish in either case.
bool graph_import(struct graph *graph, const struct ggml_cgraph *source, struct gpu_device *device,
                  struct error *error);
// With `has_sequel` more nodes of the same split follow, so no callback can look at the last one.
bool graph_import_part(struct graph *graph, const struct ggml_cgraph *source, bool has_sequel,
                       struct gpu_device *device, struct error *error);

// Whether the target's lowering accepts this one node, allocated or not. `builder` starts with only a target,
// and on a decline it says why. Unless `device` is NULL, the op must also pass runtime/meaning.h there.
bool tensor_is_accepted(struct builder *builder, const struct ggml_tensor *tensor, struct gpu_device *device);
