scoria_add_test(images-convolution SOURCES test_convolution.c)
scoria_add_test(images-ops SOURCES test_ops.c)
scoria_add_run(images-convolution-full COMMAND $<TARGET_FILE:images-convolution> full LABELS full)
scoria_add_run(images-ops-audited COMMAND $<TARGET_FILE:images-ops> ENVIRONMENT SCORIA_TEST=audit,min-limits,small-memory)
scoria_add_run(images-ops-guarded COMMAND $<TARGET_FILE:images-ops>
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:guard-pages> ${subgroups_of_4})
