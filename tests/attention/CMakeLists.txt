scoria_add_test(attention SOURCES test_attention.c sample.c reference.c)
scoria_add_run(attention-portable COMMAND $<TARGET_FILE:attention>
    ENVIRONMENT SCORIA_TIER=portable SCORIA_TEST=audit,min-limits)

scoria_add_run(attention-parts COMMAND $<TARGET_FILE:attention> parts LABELS full)
scoria_add_run(attention-audited COMMAND $<TARGET_FILE:attention> LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
foreach(width 4 16)
    scoria_add_run(attention-width-${width} COMMAND $<TARGET_FILE:attention>
        LABELS full ENVIRONMENT ${subgroups_of_${width}})
endforeach()
