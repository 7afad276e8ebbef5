scoria_add_test(delta-reference SOURCES test_reference.c)
scoria_add_test(delta-fusions SOURCES test_fusions.c)
scoria_add_test(delta-convolution SOURCES test_convolution.c)
scoria_add_run(delta-convolution-audit COMMAND $<TARGET_FILE:delta-convolution> ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_test(delta-window SOURCES test_window.c)

scoria_add_test(delta-kernels SOURCES test_kernels.c run.c sample.c spy.c)
scoria_add_run(delta-kernels-audit COMMAND $<TARGET_FILE:delta-kernels> LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
scoria_add_run(delta-kernels-full COMMAND $<TARGET_FILE:delta-kernels> full LABELS full)
scoria_add_test(delta-redo SOURCES test_redo.c run.c sample.c spy.c)
scoria_add_run(delta-redo-audit COMMAND $<TARGET_FILE:delta-redo> LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
# The chunked form in f32 needs subgroups of 16.
foreach(program delta-kernels delta-redo)
    scoria_add_run(${program}-subgroup16 COMMAND $<TARGET_FILE:${program}> ENVIRONMENT ${subgroups_of_16})
endforeach()

add_executable(delta-model test_model.c spy.c)
target_link_libraries(delta-model PRIVATE test-support-model)
scoria_add_run(delta-model COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/model.sh")

foreach(program delta-kernels delta-redo delta-model)
    target_link_options(${program} PRIVATE LINKER:--wrap=builder_emit LINKER:--wrap=delta_emit_chunks)
endforeach()
