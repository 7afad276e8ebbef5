# The two programs that run.py drives. They use only the host's public API, so they measure any backend.
add_executable(time-ops tools/time_ops.c tools/trial.c tools/cases.c tools/spec.c tools/fill.c tools/host.c)
target_include_directories(time-ops PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(time-ops PRIVATE host::ggml host::ggml-base m)

add_executable(write-logits tools/write_logits.c tools/host.c)
target_link_libraries(write-logits PRIVATE host::llama host::ggml host::ggml-base)

set_target_properties(time-ops write-logits PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
