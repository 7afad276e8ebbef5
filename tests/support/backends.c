#include "support/backends.h"

#include "cases/cpu.h"
#include "plugin/plugin.h"
#include "support/test.h"

ggml_backend_t scoria_backend(void) {
    static ggml_backend_t backend;
    if (!backend) {
        cpu_backend(); // self-tests take references from it
        ggml_backend_reg_t registry = ggml_backend_init();
        assert_non_null(registry);
        assert_true(ggml_backend_reg_dev_count(registry) > 0);
        backend = ggml_backend_dev_init(ggml_backend_reg_dev_get(registry, 0), NULL);
        assert_non_null(backend);
    }
    return backend;
}

struct gpu_device *scoria_gpu(void) {
    return device_of(ggml_backend_get_device(scoria_backend()))->gpu;
}

ggml_backend_t cpu_backend(void) {
    static ggml_backend_t backend;
    if (!backend) {
        // Found beside libggml, through its run path.
        assert_non_null(ggml_backend_load("libggml-cpu.so"));
        backend = cpu_open(1, &(struct error){0});
        assert_non_null(backend);
    }
    return backend;
}

ggml_backend_dev_t rpc_device(const char *endpoint) {
    typedef ggml_backend_reg_t add_server(const char *endpoint);
    ggml_backend_reg_t rpc = ggml_backend_load("libggml-rpc.so");
    add_server *add = (add_server *)ggml_backend_reg_get_proc_address(rpc, "ggml_backend_rpc_add_server");
    return ggml_backend_reg_dev_get(add(endpoint), 0);
}
