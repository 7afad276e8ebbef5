# Whole models through libllama, for longer than the host's own programs take them.
add_executable(models-decoding test_decoding.c)
target_link_libraries(models-decoding PRIVATE test-support-model)
scoria_add_run(models-repeat COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/decoding.sh" repeat)
scoria_add_run(models-memory COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/decoding.sh" memory LABELS full)

if(Python3_FOUND)
    scoria_add_run(models-sparse-depth
        COMMAND "${Python3_EXECUTABLE}" -B "${CMAKE_CURRENT_SOURCE_DIR}/test_sparse_depth.py"
        LABELS full ENVIRONMENT ${bench_environment})
endif()
