scoria_add_test(graph-audit SOURCES test_audit.c)
scoria_add_test(graph-backend SOURCES test_backend.c)
scoria_add_test(graph-fallback SOURCES test_fallback.c)
scoria_add_test(graph-fusions SOURCES test_fusions.c)
scoria_add_test(graph-containers SOURCES test_containers.c)
scoria_add_test(graph-memory SOURCES test_memory.c)
scoria_add_test(graph-replay SOURCES test_replay.c)

scoria_add_run(graph-fusions-audit COMMAND $<TARGET_FILE:graph-fusions> ENVIRONMENT SCORIA_TEST=audit)
