scoria_add_test(gpu-heaps SOURCES test_heaps.c)
scoria_add_test(gpu-kernels SOURCES test_kernels.c)
scoria_add_test(gpu-apu SOURCES test_apu.c)
target_link_options(gpu-apu PRIVATE LINKER:--wrap=api_load_instance,--wrap=api_load_device)
