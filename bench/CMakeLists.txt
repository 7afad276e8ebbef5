# The programs that the scripts drive. They use only llama.cpp's public API, so they measure any backend.
add_executable(time-ops tools/time_ops.c tools/op_loop.c tools/cases.c tools/tool.c)
target_link_libraries(time-ops PRIVATE scoria-core host::ggml)

add_executable(write-logits tools/write_logits.c tools/model.c tools/tool.c)
target_link_libraries(write-logits PRIVATE scoria-core host::llama)

add_executable(converse tools/converse.c tools/model.c tools/tool.c)
target_link_libraries(converse PRIVATE scoria-core host::llama)

set_target_properties(time-ops write-logits converse PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")

if(SCORIA_HOST_API EQUAL 3) # libmtmd's API is that of the pinned release
    add_executable(encode tools/encode.c tools/model.c tools/tool.c)
    target_link_libraries(encode PRIVATE host::mtmd)
    set_target_properties(encode PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
endif()

# This one times Scoria's own compiler, and needs no device.
add_executable(time-planning tools/time_planning.c)
target_link_libraries(time-planning PRIVATE scoria-core host::ggml)
set_target_properties(time-planning PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bench")
