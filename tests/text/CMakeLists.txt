foreach(subject recurrences matrices)
    scoria_add_test(text-${subject} SOURCES test_${subject}.c)
    scoria_add_run(text-${subject}-audited COMMAND $<TARGET_FILE:text-${subject}>
        ENVIRONMENT SCORIA_TEST=audit,min-limits LP_NATIVE_VECTOR_WIDTH=128)
endforeach()
scoria_add_run(text-recurrences-in-pieces COMMAND $<TARGET_FILE:text-recurrences> ENVIRONMENT SCORIA_TEST=small-memory)
