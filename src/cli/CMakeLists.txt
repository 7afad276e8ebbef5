add_executable(scoria main.c machine.c check.c devices.c plan.c run.c)
target_link_libraries(scoria PRIVATE scoria-check)
set_target_properties(scoria PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
