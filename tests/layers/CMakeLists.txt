if(Python3_FOUND)
    add_test(NAME layers COMMAND Python3::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/test_includes.py")
endif()
