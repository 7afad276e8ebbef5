scoria_add_test(ops-layouts SOURCES test_layouts.c)
scoria_add_test(ops-declines SOURCES test_declines.c)
scoria_add_test(ops-extremes SOURCES test_extremes.c)

foreach(suite layouts extremes)
    scoria_add_run(ops-${suite}-audited COMMAND $<TARGET_FILE:ops-${suite}> ENVIRONMENT SCORIA_TEST=audit,min-limits)
endforeach()
