// Preloaded, this makes the host look like another release of ggml.
#include <ggml.h>

const char *ggml_version(void) {
    return "0.1.2";
}
