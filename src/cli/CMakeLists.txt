add_executable(scoria main.c machine.c devices.c run.c)
target_link_libraries(scoria PRIVATE scoria-core)
set_target_properties(scoria PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
