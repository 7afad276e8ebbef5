# The matrix kernels on other GPUs' tile shapes and layouts.
add_library(emulation-layer MODULE gpus.c layer.c spirv.c tiles.c)
set_target_properties(emulation-layer PROPERTIES C_VISIBILITY_PRESET default)
target_include_directories(emulation-layer PRIVATE "${PROJECT_SOURCE_DIR}/src" "${PROJECT_SOURCE_DIR}/tests")
target_include_directories(emulation-layer SYSTEM PRIVATE "${VULKAN_INCLUDE_DIR}")
configure_file(layer.json layer.json COPYONLY)
configure_file(emulated.sh.in emulated.sh @ONLY)
if(SCORIA_TOOLS)
    execute_process(COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/widen_lavapipe.sh" "${SCORIA_TOOLS}/lib/libvulkan_lvp.so"
        "${CMAKE_CURRENT_BINARY_DIR}/wide" COMMAND_ERROR_IS_FATAL ANY)
endif()

# add_emulated_run(GPU NAME command... [LABELS ...])
function(add_emulated_run gpu name)
    scoria_add_run(emulated-${gpu}-${name} COMMAND "${CMAKE_CURRENT_BINARY_DIR}/emulated.sh" ${gpu} ${ARGN})
    set_tests_properties(emulated-${gpu}-${name} PROPERTIES SKIP_RETURN_CODE 77)
endfunction()

add_executable(emulated-gemm test_gemm.c)
target_link_libraries(emulated-gemm PRIVATE matmul-support)
add_emulated_run(rdna4 gemm $<TARGET_FILE:emulated-gemm>)

foreach(gpu rdna3 rdna4 dg2 xe2)
    foreach(program matmul-variants matmul-formats delta-kernels delta-redo indexer-scores)
        add_emulated_run(${gpu} ${program} $<TARGET_FILE:${program}> LABELS full)
    endforeach()
    add_emulated_run(${gpu} attention $<TARGET_FILE:attention> tiled LABELS full)
endforeach()
