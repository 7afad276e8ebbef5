// Preloaded into v0.4.0's test-llama-archs, which expects its backends to be linked in.
#include "ggml-backend.h"

__attribute__((constructor)) static void load_backends(void) {
    ggml_backend_load_all();
}
