add_library(matmul-support OBJECT force.c spec.c)
target_link_libraries(matmul-support PUBLIC test-support)

foreach(subject formats shapes variants plans int8 gemv experts gates)
    scoria_add_test(matmul-${subject} SOURCES test_${subject}.c)
    target_link_libraries(matmul-${subject} PRIVATE matmul-support)
endforeach()
scoria_add_test(matmul-fusions SOURCES test_fusions.c)
scoria_add_test(matmul-prologues SOURCES test_prologues.c)
scoria_add_test(matmul-chains SOURCES test_chains.c spec.c)
# The portable GEMM is the quickest to compile.
add_executable(matmul-autotuning test_autotuning.c)
scoria_add_run(matmul-autotuning COMMAND "${PROJECT_SOURCE_DIR}/tests/faults/without_cache.sh" $<TARGET_FILE:matmul-autotuning>
    ENVIRONMENT SCORIA_TUNING=on SCORIA_TEST=autotune SCORIA_TIER=portable)
target_link_libraries(matmul-autotuning PRIVATE matmul-support)
scoria_add_test(matmul-hadamard SOURCES test_hadamard.c)

foreach(program matmul-formats matmul-shapes matmul-variants matmul-int8 matmul-gemv matmul-experts)
    scoria_add_run(${program}-full COMMAND $<TARGET_FILE:${program}> full LABELS full)
endforeach()

scoria_add_run(matmul-fusions-audit COMMAND $<TARGET_FILE:matmul-fusions> ENVIRONMENT SCORIA_TEST=audit)
scoria_add_run(matmul-prologues-audit COMMAND $<TARGET_FILE:matmul-prologues> ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_run(matmul-chains-full COMMAND $<TARGET_FILE:matmul-chains> full LABELS full)
scoria_add_run(matmul-chains-audit COMMAND $<TARGET_FILE:matmul-chains> full
    LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_run(matmul-experts-audit COMMAND $<TARGET_FILE:matmul-experts>
    LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_run(matmul-fusions-portable COMMAND $<TARGET_FILE:matmul-fusions> ENVIRONMENT SCORIA_TIER=portable)
scoria_add_run(matmul-fusions-min-limits COMMAND $<TARGET_FILE:matmul-fusions>
    LABELS full ENVIRONMENT SCORIA_TEST=min-limits)
scoria_add_run(matmul-plans-min-limits COMMAND $<TARGET_FILE:matmul-plans> ENVIRONMENT SCORIA_TEST=min-limits)
foreach(setting TIER=portable TEST=min-limits TEST=audit)
    string(REGEX REPLACE ".*=" "" mode ${setting})
    foreach(program matmul-formats matmul-shapes matmul-variants)
        scoria_add_run(${program}-${mode} COMMAND $<TARGET_FILE:${program}> LABELS full ENVIRONMENT SCORIA_${setting})
    endforeach()
endforeach()
foreach(route dot coopmat)
    scoria_add_run(matmul-shapes-${route}-int8 COMMAND $<TARGET_FILE:matmul-shapes>
        LABELS full ENVIRONMENT SCORIA_VARIANT=gemm_${route}_int8_64x16 SCORIA_TEST=audit)
endforeach()
