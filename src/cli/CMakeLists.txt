file(GLOB cli_sources CONFIGURE_DEPENDS *.c)
add_library(scoria-cli OBJECT ${cli_sources}) # a test links it with a faulty driver
target_link_libraries(scoria-cli PUBLIC scoria-check)
add_executable(scoria)
target_link_libraries(scoria PRIVATE scoria-cli)
set_target_properties(scoria PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
