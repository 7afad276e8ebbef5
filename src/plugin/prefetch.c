#include "plugin/prefetch.h"

#include <string.h>

#include "ggml-backend-impl.h"

static void *(*cpu_lookup)(ggml_backend_reg_t registry, const char *name);

static bool is_numa(void) {
    return true;
}

static void *lookup(ggml_backend_reg_t registry, const char *name) {
    return strcmp(name, "ggml_backend_cpu_is_numa") == 0 ? (void *)is_numa : cpu_lookup(registry, name);
}

void prefetch_disable(void) {
    ggml_backend_reg_t cpu = ggml_backend_reg_by_name("CPU");
    if (cpu && !cpu_lookup) {
        cpu_lookup = cpu->iface.get_proc_address;
        cpu->iface.get_proc_address = lookup;
    }
}
