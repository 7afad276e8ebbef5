file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_executable(scoria ${cli_sources})
target_link_libraries(scoria PRIVATE scoria-check)
set_target_properties(scoria PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
