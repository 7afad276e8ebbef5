# Some tests again, with Scoria's C code built under sanitisers. Only the target `sanitized` builds them.
add_custom_target(sanitized)

# scoria_sanitize(SUFFIX SANITIZERS TESTS tests... ENVIRONMENT NAME=value...)
function(scoria_sanitize suffix sanitizers)
    cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "TESTS;ENVIRONMENT")
    # These objects come first, so the ordinary archives supply only the shaders.
    set(core core-${suffix})
    add_library(${core} OBJECT EXCLUDE_FROM_ALL ${core_sources} "${PROJECT_SOURCE_DIR}/src/check/case.c")
    target_link_libraries(${core} PUBLIC scoria-check host::llama)
    target_compile_options(${core} PUBLIC -O1 -fsanitize=${sanitizers} -fno-sanitize-recover=all)
    target_link_options(${core} PUBLIC -fsanitize=${sanitizers})
    foreach(test IN LISTS arg_TESTS)
        get_target_property(sources ${test} SOURCES)
        get_target_property(folder ${test} SOURCE_DIR)
        list(TRANSFORM sources PREPEND "${folder}/")
        set(program ${test}-${suffix})
        add_executable(${program} EXCLUDE_FROM_ALL ${sources})
        target_link_libraries(${program} PRIVATE ${core} test-support)
        target_link_options(${program} PRIVATE $<TARGET_PROPERTY:${test},LINK_OPTIONS>)
        set_target_properties(${core} ${program} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
        add_dependencies(sanitized ${program})
        # A sanitiser's dlopen ignores the run path that leads to the CPU backend.
        scoria_add_run(${program} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/faults/without_cache.sh" $<TARGET_FILE:${program}>
            ENVIRONMENT "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/host/bin" ${arg_ENVIRONMENT})
    endforeach()
endfunction()

# Drivers leak; faults-calls counts Scoria's own blocks.
scoria_sanitize(asan address,undefined
    TESTS graph-backend graph-fallback graph-fusions graph-replay random-graphs check-cases faults-calls faults-tuning-cache
          gpu-transfers
    ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
scoria_sanitize(tsan thread TESTS graph-backend gpu-exchange
    ENVIRONMENT TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1)
