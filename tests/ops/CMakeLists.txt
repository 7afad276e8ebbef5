scoria_add_test(ops-layouts SOURCES test_layouts.c)
scoria_add_test(ops-declines SOURCES test_declines.c)
scoria_add_test(ops-extremes SOURCES test_extremes.c)
scoria_add_test(ops-quantize SOURCES test_quantize.c)
scoria_add_test(ops-empty SOURCES test_empty.c ENVIRONMENT SCORIA_TEST=audit)

foreach(suite layouts extremes)
    scoria_add_run(ops-${suite}-audited COMMAND $<TARGET_FILE:ops-${suite}> ENVIRONMENT SCORIA_TEST=audit,min-limits)
    # Subgroups of 4 and of 16, on lavapipe.
    foreach(bits 128 512)
        scoria_add_run(ops-${suite}-width-${bits} COMMAND $<TARGET_FILE:ops-${suite}>
            ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
    endforeach()
endforeach()
