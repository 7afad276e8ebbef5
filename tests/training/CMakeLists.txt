scoria_add_test(training-ops SOURCES test_ops.c)
scoria_add_run(training-ops-audited COMMAND $<TARGET_FILE:training-ops> ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_run(training-ops-guarded COMMAND $<TARGET_FILE:training-ops>
    ENVIRONMENT LD_PRELOAD=$<TARGET_FILE:guard-pages> ${subgroups_of_4})

scoria_add_test(training-steps SOURCES test_steps.c)
scoria_add_run(training-steps-portable COMMAND $<TARGET_FILE:training-steps> ENVIRONMENT SCORIA_TIER=portable)
if(Python3_FOUND)
    scoria_add_run(training-steps-rpc
        COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/rpc.sh" ENVIRONMENT "PYTHON=${Python3_EXECUTABLE}")
endif()
