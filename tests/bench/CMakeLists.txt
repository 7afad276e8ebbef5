# These use only the CPU backend, so they need neither a device nor the validation layers.
if(Python3_FOUND)
    add_test(NAME bench COMMAND Python3::Interpreter -B -m unittest discover -s "${CMAKE_CURRENT_SOURCE_DIR}")
    set_tests_properties(bench PROPERTIES ENVIRONMENT "${bench_environment}")
endif()
