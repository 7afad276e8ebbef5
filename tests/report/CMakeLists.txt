scoria_add_test(report-parts SOURCES test_parts.c)
target_link_libraries(report-parts PRIVATE scoria-check host::llama)
scoria_add_run(report-command COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command.sh" ENVIRONMENT "PYTHON=${Python3_EXECUTABLE}")
