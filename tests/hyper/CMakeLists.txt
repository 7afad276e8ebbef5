scoria_add_test(hyper-reference SOURCES test_reference.c)
scoria_add_test(hyper-ops SOURCES test_ops.c doubles.c)
scoria_add_run(hyper-ops-audited COMMAND $<TARGET_FILE:hyper-ops>
    ENVIRONMENT SCORIA_TEST=audit,min-limits LP_NATIVE_VECTOR_WIDTH=128)

scoria_add_test(hyper-site SOURCES test_site.c doubles.c)
scoria_add_run(hyper-site-audited COMMAND $<TARGET_FILE:hyper-site>
    LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits LP_NATIVE_VECTOR_WIDTH=128)
