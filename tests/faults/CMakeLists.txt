# These must reach the self-tests, whatever has run before.
set(without_cache "${CMAKE_CURRENT_SOURCE_DIR}/without_cache.sh")

add_executable(faults-driver test_driver.c bad_driver.c)
target_link_libraries(faults-driver PRIVATE test-support)
target_link_options(faults-driver PRIVATE LINKER:--wrap=api_load_device)
foreach(fault refuses lies)
    scoria_add_run(faults-driver-${fault} COMMAND "${without_cache}" $<TARGET_FILE:faults-driver> ${fault})
endforeach()

add_executable(faults-selector test_selector.c bad_driver.c)
target_link_libraries(faults-selector PRIVATE test-support)
target_link_options(faults-selector PRIVATE LINKER:--wrap=api_load_device)
scoria_add_run(faults-selector COMMAND "${without_cache}" $<TARGET_FILE:faults-selector>)

add_executable(faults-calls test_calls.c saboteur.c)
target_link_libraries(faults-calls PRIVATE test-support)
target_link_options(faults-calls PRIVATE
    LINKER:--wrap=api_load_device,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free)
scoria_add_run(faults-calls COMMAND "${without_cache}" $<TARGET_FILE:faults-calls>)

scoria_add_test(faults-crashes SOURCES test_crashes.c bad_driver.c)
target_link_options(faults-crashes PRIVATE LINKER:--wrap=api_load_device)

scoria_add_test(faults-watchdog SOURCES test_watchdog.c bad_driver.c)
target_link_options(faults-watchdog PRIVATE LINKER:--wrap=api_load_device)

scoria_add_test(faults-tuning-cache SOURCES test_tuning_cache.c)

scoria_add_test(faults-failures SOURCES test_failures.c bad_driver.c)
target_link_options(faults-failures PRIVATE LINKER:--wrap=api_load_device)

scoria_add_test(faults-full-device SOURCES test_full_device.c ENVIRONMENT SCORIA_MEMORY_LIMIT=64)
add_executable(shift-context shift_context.c)
target_link_libraries(shift-context PRIVATE test-support-model)
scoria_add_run(faults-shift COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/shift.sh")

add_library(losing-plugin MODULE "${PROJECT_SOURCE_DIR}/src/plugin/registry.c" losing_plugin.c bad_driver.c)
target_include_directories(losing-plugin PRIVATE "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(losing-plugin PRIVATE scoria-core host::ggml)
target_link_options(losing-plugin PRIVATE LINKER:--wrap=api_load_device,--wrap=stream_run)
if(Python3_FOUND)
    set(lose_device "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_lost_device.py")
    scoria_add_run(faults-lost-device COMMAND ${lose_device} ENVIRONMENT ${bench_environment} STRIDE=11)
    scoria_add_run(faults-lost-device-all COMMAND ${lose_device} LABELS full ENVIRONMENT ${bench_environment} STRIDE=1)
endif()
