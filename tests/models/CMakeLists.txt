# Whole models through libllama, for longer than the host's own programs take them.
add_executable(models-decoding test_decoding.c)
target_link_libraries(models-decoding PRIVATE test-support-model)
scoria_add_run(models-repeat COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/decoding.sh" repeat)
scoria_add_run(models-drafts COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/decoding.sh" drafts
    ENVIRONMENT SCORIA_VARIANT=delta_chunked_16)
scoria_add_run(models-memory COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/decoding.sh" memory LABELS full)

foreach(part verify check logits)
    scoria_add_run(models-trained-moe-${part} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/trained_moe.sh" ${part} LABELS full)
endforeach()

set(int8_logits "${CMAKE_CURRENT_SOURCE_DIR}/int8_logits.sh")
foreach(route dot coopmat)
    scoria_add_run(models-${route}-int8-logits
        COMMAND "${int8_logits}" gemm_${route}_int8_64x64 SmolLM2-135M-Instruct Q8_0 LABELS full)
endforeach()
scoria_add_run(models-trained-moe-int8-logits
    COMMAND "${int8_logits}" gemm_dot_int8_64x64 granite-3.1-1b-a400m-instruct Q4_K_M LABELS full)

add_executable(models-spread test_spread.c)
target_link_libraries(models-spread PRIVATE test-support-model)
add_executable(models-tensor-parallel test_tensor_parallel.c)
target_link_libraries(models-tensor-parallel PRIVATE test-support-model)

if(Python3_FOUND)
    scoria_add_run(models-spread
        COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/spread.sh" ENVIRONMENT "PYTHON=${Python3_EXECUTABLE}")
    scoria_add_run(models-two-devices
        COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_two_devices.py"
        ENVIRONMENT ${bench_environment})
    scoria_add_run(models-server
        COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_server.py"
        LABELS full ENVIRONMENT ${bench_environment})
    if(TARGET encode)
        scoria_add_run(models-vision
            COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_vision.py"
            LABELS full ENVIRONMENT ${bench_environment})
    endif()
    scoria_add_run(models-sparse-depth
        COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_sparse_depth.py"
        LABELS full ENVIRONMENT ${bench_environment})
endif()
