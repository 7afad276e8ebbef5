# Other ways to build and get Scoria. They belong to the default host's suite alone.
if(LLAMA_CPP_SOURCE OR LLAMA_CPP_RELEASE)
    return()
endif()
set(here "${CMAKE_CURRENT_SOURCE_DIR}")
scoria_add_run(release-libraries COMMAND ${here}/libraries.sh)
scoria_add_run(release-archive COMMAND ${here}/install.sh archive LABELS full ENVIRONMENT "PYTHON=${Python3_EXECUTABLE}")
scoria_add_run(release-clone COMMAND ${here}/install.sh clone LABELS full)
scoria_add_run(release-windows COMMAND ${here}/windows.sh LABELS full)

add_test(NAME release-older-host
    COMMAND make -C "${PROJECT_SOURCE_DIR}" test "BUILD=${PROJECT_BINARY_DIR}/v0.4.0" LLAMA_CPP_RELEASE=v0.4.0)
set_tests_properties(release-older-host PROPERTIES LABELS full RUN_SERIAL ON TIMEOUT 14400)
