# Scoria with the fault that PLANTED_FAULT names, as a plug-in and inside a program.
add_library(planted-faults OBJECT planted_faults.c)
target_link_libraries(planted-faults PUBLIC scoria-core)
target_link_options(planted-faults INTERFACE
    LINKER:--wrap=plan_acc,--wrap=plan_set,--wrap=plan_mul_mat,--wrap=plan_gated_delta_net
    LINKER:--wrap=plan_top_k,--wrap=fuse_product_add,--wrap=gpu_fill)

add_library(faulty-backend MODULE "${PROJECT_SOURCE_DIR}/src/plugin/registry.c")
target_link_libraries(faulty-backend PRIVATE planted-faults)
# Like llama.cpp's prebuilt backends, it needs "libggml-base.so" by that name and says nothing of where it is.
add_library(unversioned-ggml SHARED ../host/other_ggml_version.c)
target_link_libraries(unversioned-ggml PRIVATE host::ggml-base)
set_target_properties(unversioned-ggml PROPERTIES OUTPUT_NAME ggml-base LIBRARY_OUTPUT_DIRECTORY never-loaded)
target_link_libraries(faulty-backend PRIVATE -Wl,--no-as-needed unversioned-ggml)
set_target_properties(faulty-backend PROPERTIES SKIP_BUILD_RPATH ON)
add_executable(faulty-graph faulty_graph.c)
target_link_libraries(faulty-graph PRIVATE planted-faults test-support)
add_executable(outlier-graph outlier_graph.c outliers.c)
target_link_libraries(outlier-graph PRIVATE planted-faults test-support)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
scoria_add_run(check-planted COMMAND ${here}/planted.sh)
scoria_add_run(check-command COMMAND ${here}/command.sh)
scoria_add_run(check-verify COMMAND ${here}/verify.sh)
scoria_add_run(check-verify-status COMMAND ${here}/verify_status.sh)
scoria_add_run(check-trace COMMAND ${here}/trace.sh)
set_tests_properties(check-command check-trace check-verify-status
    PROPERTIES ENVIRONMENT "PYTHON=${Python3_EXECUTABLE}")

scoria_add_test(check-cases SOURCES test_cases.c)
target_link_libraries(check-cases PRIVATE scoria-check)
scoria_add_test(check-judge SOURCES test_judge.c outliers.c)
target_link_libraries(check-judge PRIVATE scoria-check)

set(check scoria check --seed 1 --strict)
scoria_add_run(check-scoria COMMAND ${check} --cases 3)
scoria_add_run(check-scoria-formats-16 COMMAND ${check} --op GET_ROWS ENVIRONMENT ${subgroups_of_16})
scoria_add_run(check-scoria-all COMMAND ${check} LABELS full)
scoria_add_run(check-scoria-portable COMMAND ${check} LABELS full ENVIRONMENT SCORIA_TIER=portable)
scoria_add_run(check-scoria-min-limits COMMAND ${check} LABELS full ENVIRONMENT SCORIA_TEST=min-limits)
foreach(width 4 16)
    scoria_add_run(check-scoria-width-${width} COMMAND ${check} LABELS full ENVIRONMENT ${subgroups_of_${width}})
endforeach()
