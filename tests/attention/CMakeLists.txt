scoria_add_test(attention SOURCES test_attention.c sample.c reference.c)
scoria_add_run(attention-portable COMMAND $<TARGET_FILE:attention>
    ENVIRONMENT SCORIA_TIER=portable SCORIA_TEST=audit,min-limits)

scoria_add_run(attention-parts COMMAND $<TARGET_FILE:attention> parts LABELS full)
scoria_add_run(attention-audited COMMAND $<TARGET_FILE:attention> LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
# Subgroups of 4 and of 16, on lavapipe.
foreach(bits 128 512)
    scoria_add_run(attention-width-${bits} COMMAND $<TARGET_FILE:attention>
        LABELS full ENVIRONMENT LP_NATIVE_VECTOR_WIDTH=${bits})
endforeach()
