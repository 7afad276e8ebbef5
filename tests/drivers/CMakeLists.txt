# Mesa's real AMD and Intel compilers, with no GPU behind them.
set(mesa_script "${PROJECT_SOURCE_DIR}/scripts/mesa.sh")
execute_process(COMMAND "${mesa_script}" 26 --where
    OUTPUT_VARIABLE mesa OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE status ERROR_VARIABLE reason)
if(NOT status EQUAL 0)
    message(WARNING "The tests with AMD's and Intel's shader compilers are left out.\n${reason}")
    return()
endif()

# These two are no part of `all`, so that only the tests wait for the download.
add_custom_target(mesa COMMAND "${mesa_script}" 26 USES_TERMINAL VERBATIM)
add_library(xe-shim MODULE EXCLUDE_FROM_ALL xe_shim.c)
add_dependencies(xe-shim mesa)
set_target_properties(xe-shim PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(xe-shim PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_include_directories(xe-shim SYSTEM PRIVATE "${mesa}/drm-headers")
target_link_libraries(xe-shim PRIVATE ${CMAKE_DL_LIBS})
add_test(NAME drivers-setup COMMAND "${CMAKE_COMMAND}" --build "${PROJECT_BINARY_DIR}" --target xe-shim)
set_tests_properties(drivers-setup PROPERTIES FIXTURES_SETUP mesa RUN_SERIAL ON)

add_executable(drivers-compile test_compile.c gpus.c graphs.c pipelines.c)
target_link_libraries(drivers-compile PRIVATE test-support)
target_link_options(drivers-compile PRIVATE
    LINKER:--wrap=api_load_device,--wrap=gpu_program_create,--wrap=tuning_cache_find,--wrap=tile_layout_find)

configure_file(on_gpu.sh.in on_gpu.sh @ONLY)
set(on_gpu "${CMAKE_CURRENT_BINARY_DIR}/on_gpu.sh")
foreach(gpu navi31 gfx1201 bmg)
    add_test(NAME drivers-${gpu} COMMAND "${on_gpu}" ${gpu} $<TARGET_FILE:drivers-compile> ${gpu})
    set_tests_properties(drivers-${gpu} PROPERTIES FIXTURES_REQUIRED mesa TIMEOUT 1500)
endforeach()
foreach(gpu navi31 gfx1201 strix1 navi21 vega20 bmg lnl ptl dg2 tgl)
    add_test(NAME drivers-${gpu}-full COMMAND "${on_gpu}" ${gpu} $<TARGET_FILE:drivers-compile> ${gpu} full)
    set_tests_properties(drivers-${gpu}-full PROPERTIES FIXTURES_REQUIRED mesa LABELS full TIMEOUT 14400)
endforeach()
