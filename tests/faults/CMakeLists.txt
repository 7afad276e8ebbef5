scoria_add_test(faults-calls SOURCES test_calls.c saboteur.c)
target_link_options(faults-calls PRIVATE
    LINKER:--wrap=api_load_device,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)

scoria_add_test(faults-tuning-cache SOURCES test_tuning_cache.c)
