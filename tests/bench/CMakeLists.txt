if(SCORIA_TOOLS)
    execute_process(
        COMMAND "${PROJECT_SOURCE_DIR}/scripts/environment.sh" bench
        OUTPUT_VARIABLE environment OUTPUT_STRIP_TRAILING_WHITESPACE
        COMMAND_ERROR_IS_FATAL ANY)
    set(Python3_EXECUTABLE "${environment}/bin/python3")
endif()
find_package(Python3 3.11 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
    message(WARNING "Python 3.11 is missing, so the benchmark is not tested; install it with: apt install python3-numpy")
    return()
endif()

# These use only the CPU backend, so they need neither a device nor the validation layers.
add_test(NAME bench COMMAND Python3::Interpreter -B -m unittest discover -s "${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(bench PROPERTIES
    ENVIRONMENT "PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;BENCH_BUILD=${PROJECT_BINARY_DIR}")
