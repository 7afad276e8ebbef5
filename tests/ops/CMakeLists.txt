scoria_add_test(ops-layouts SOURCES test_layouts.c)
scoria_add_test(ops-declines SOURCES test_declines.c)
scoria_add_test(ops-extremes SOURCES test_extremes.c)
scoria_add_test(ops-indices SOURCES test_indices.c)
scoria_add_test(ops-quantize SOURCES test_quantize.c)
scoria_add_test(ops-empty SOURCES test_empty.c ENVIRONMENT SCORIA_TEST=audit)

foreach(suite layouts extremes)
    scoria_add_run(ops-${suite}-audited COMMAND $<TARGET_FILE:ops-${suite}> ENVIRONMENT SCORIA_TEST=audit,min-limits)
    foreach(width 4 16)
        scoria_add_run(ops-${suite}-width-${width} COMMAND $<TARGET_FILE:ops-${suite}>
            ENVIRONMENT ${subgroups_of_${width}})
    endforeach()
endforeach()
