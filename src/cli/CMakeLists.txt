file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_library(scoria-cli OBJECT ${cli_sources}) # a test links it with a faulty driver
scoria_add_imports(command-imports "(ggml|llama)" scoria-core scoria-check scoria-cli)
target_link_libraries(scoria-cli PUBLIC scoria-check)
add_executable(scoria)
target_link_libraries(scoria PRIVATE scoria-cli command-imports)
set_target_properties(scoria PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
if(WIN32)
    target_sources(scoria PRIVATE windows.rc ../base/pattern_windows.cpp)
    target_link_options(scoria PRIVATE LINKER:--stack,8388608) # as on Linux
endif()
