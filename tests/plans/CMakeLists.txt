# The stored plans are of the pinned llama.cpp's graphs.
if(Python3_FOUND AND SCORIA_HOST_API EQUAL 3)
    configure_file(plans.sh.in plans.sh @ONLY)
    add_test(NAME plans-stored COMMAND "${CMAKE_CURRENT_BINARY_DIR}/plans.sh")
endif()
scoria_add_run(plans-command COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/command.sh")
