find_package(cmocka CONFIG)
if(NOT cmocka_FOUND)
    message(WARNING "cmocka is missing, so there are no tests; install it with: apt install libcmocka-dev")
    return()
endif()

add_compile_definitions(SCORIA_HOST_API=${SCORIA_HOST_API})

if(SCORIA_TOOLS)
    file(MAKE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}/layer")
    foreach(library libVkLayer_khronos_validation.so libstdc++.so.6)
        file(CREATE_LINK "${SCORIA_TOOLS}/lib/${library}" "${CMAKE_CURRENT_BINARY_DIR}/layer/${library}" SYMBOLIC)
    endforeach()
endif()
configure_file(validated.sh.in validated.sh @ONLY)

# scoria_add_run(NAME COMMAND program args... [LABELS ...] [ENVIRONMENT NAME=value...])
# A test that runs a command under validated.sh. The label `full` keeps it out of `make test`.
function(scoria_add_run name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "COMMAND;LABELS;ENVIRONMENT")
    add_test(NAME ${name} COMMAND "${PROJECT_BINARY_DIR}/tests/validated.sh" ${arg_COMMAND})
    set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" ENVIRONMENT "${arg_ENVIRONMENT}" TIMEOUT 1500)
    # Another kernel, or the CPU, would hide the first.
    set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "failed its self-test;without a self-test")
    if("full" IN_LIST arg_LABELS)
        set_tests_properties(${name} PROPERTIES TIMEOUT 14400)
    endif()
endfunction()

# scoria_add_test(NAME SOURCES files... [LABELS ...] [ENVIRONMENT NAME=value...])
# A cmocka program, as a target and a test of the same name.
function(scoria_add_test name)
    cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LABELS;ENVIRONMENT")
    add_executable(${name} ${arg_SOURCES})
    target_link_libraries(${name} PRIVATE test-support)
    scoria_add_run(${name} COMMAND $<TARGET_FILE:${name}> LABELS ${arg_LABELS} ENVIRONMENT ${arg_ENVIRONMENT})
endfunction()

# Environments for subgroups of 4 and of 16: lavapipe's hold one invocation for every 32 bits of this width.
# At 512 bits it crashes in cooperative matrices.
set(subgroups_of_4 LP_NATIVE_VECTOR_WIDTH=128)
set(subgroups_of_16 LP_NATIVE_VECTOR_WIDTH=512 SCORIA_TIER=portable)

if(SCORIA_TOOLS)
    execute_process(
        COMMAND "${PROJECT_SOURCE_DIR}/scripts/environment.sh" bench
        OUTPUT_VARIABLE environment OUTPUT_STRIP_TRAILING_WHITESPACE
        COMMAND_ERROR_IS_FATAL ANY)
    set(Python3_EXECUTABLE "${environment}/bin/python3")
endif()
find_package(Python3 3.11 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
    message(WARNING "Python 3.11 is missing, so some tests are left out; install it with: apt install python3-numpy python3-matplotlib")
endif()
set(bench_environment "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench:${CMAKE_CURRENT_SOURCE_DIR}/support"
    "BENCH_BUILD=${PROJECT_BINARY_DIR}")

file(GLOB suites CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(suite IN LISTS suites)
    cmake_path(GET suite PARENT_PATH folder)
    add_subdirectory("${folder}")
endforeach()

include(sanitized.cmake)
