scoria_add_test(attention SOURCES test_attention.c sample.c reference.c)
# Most samples are short. With the name of a variant, they go to its kernel all the same.
scoria_add_run(attention-coopmat COMMAND $<TARGET_FILE:attention> attention_coopmat)
scoria_add_run(attention-parts COMMAND $<TARGET_FILE:attention> attention_coopmat parts LABELS full)

scoria_add_test(attention-new-rows SOURCES test_new_rows.c)
scoria_add_run(attention-new-rows-audited COMMAND $<TARGET_FILE:attention-new-rows> ENVIRONMENT SCORIA_TEST=audit)
foreach(width 4 16)
    scoria_add_run(attention-new-rows-width-${width} COMMAND $<TARGET_FILE:attention-new-rows> LABELS full
        ENVIRONMENT ${subgroups_of_${width}})
endforeach()

foreach(name attention attention-coopmat)
    set(command $<TARGET_FILE:attention>)
    if(name STREQUAL attention-coopmat)
        list(APPEND command attention_coopmat)
    endif()
    scoria_add_run(${name}-portable COMMAND ${command} ENVIRONMENT SCORIA_TIER=portable SCORIA_TEST=audit,min-limits)
    scoria_add_run(${name}-audited COMMAND ${command} LABELS full ENVIRONMENT SCORIA_TEST=audit,min-limits)
    foreach(width 4 16)
        scoria_add_run(${name}-width-${width} COMMAND ${command} LABELS full ENVIRONMENT ${subgroups_of_${width}})
    endforeach()
endforeach()

scoria_add_run(attention-staged-brief COMMAND $<TARGET_FILE:attention> attention_coopmat_staged_32 brief few-registers)
scoria_add_run(attention-direct-brief COMMAND $<TARGET_FILE:attention> attention_coopmat_direct brief)
scoria_add_run(attention-tiled_f16-brief COMMAND $<TARGET_FILE:attention> attention_tiled_f16 brief)
foreach(variant coopmat_staged_32 coopmat_staged_64 coopmat_direct tiled_f16 tiled)
    scoria_add_run(attention-${variant} COMMAND $<TARGET_FILE:attention> attention_${variant} LABELS full)
endforeach()
foreach(variant coopmat_staged_32 tiled)
    scoria_add_run(attention-${variant}-few-registers
        COMMAND $<TARGET_FILE:attention> attention_${variant} all few-registers LABELS full ENVIRONMENT SCORIA_TEST=audit)
endforeach()

add_executable(attention-autotuning test_autotuning.c sample.c reference.c)
target_link_libraries(attention-autotuning PRIVATE test-support)
foreach(tier coopmat portable)
    scoria_add_run(attention-autotuning-${tier}
        COMMAND "${PROJECT_SOURCE_DIR}/tests/faults/without_cache.sh" $<TARGET_FILE:attention-autotuning>
        LABELS full ENVIRONMENT SCORIA_TUNING=on SCORIA_TEST=autotune SCORIA_TIER=${tier})
endforeach()
