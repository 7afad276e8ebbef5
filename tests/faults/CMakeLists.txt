# These must reach the self-tests, whatever has run before.
set(without_cache "${CMAKE_CURRENT_SOURCE_DIR}/without_cache.sh")

add_executable(faults-driver test_driver.c bad_driver.c)
target_link_libraries(faults-driver PRIVATE test-support)
target_link_options(faults-driver PRIVATE LINKER:--wrap=api_load_device,--wrap=planner_choose)
scoria_add_run(faults-driver COMMAND "${without_cache}" $<TARGET_FILE:faults-driver>)

add_executable(faults-calls test_calls.c saboteur.c)
target_link_libraries(faults-calls PRIVATE test-support)
target_link_options(faults-calls PRIVATE
    LINKER:--wrap=api_load_device,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)
scoria_add_run(faults-calls COMMAND "${without_cache}" $<TARGET_FILE:faults-calls>)

scoria_add_test(faults-tuning-cache SOURCES test_tuning_cache.c)
