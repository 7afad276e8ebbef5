scoria_add_test(gpu-heaps SOURCES test_heaps.c)
scoria_add_test(gpu-kernels SOURCES test_kernels.c)
scoria_add_test(gpu-spirv SOURCES test_spirv.c)
scoria_add_test(gpu-apu SOURCES test_apu.c)
target_link_options(gpu-apu PRIVATE LINKER:--wrap=api_load_instance,--wrap=api_load_device)
scoria_add_test(gpu-transfers SOURCES test_transfers.c)
scoria_add_test(gpu-exchange SOURCES test_exchange.c)
# With the least limits, devices import no host memory.
scoria_add_run(gpu-exchange-copied COMMAND $<TARGET_FILE:gpu-exchange> ENVIRONMENT SCORIA_TEST=min-limits)
