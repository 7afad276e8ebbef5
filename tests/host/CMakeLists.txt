# Tests of the built product, through llama.cpp's own programs.
add_library(rival-backend MODULE rival_backend.c)
target_include_directories(rival-backend SYSTEM PRIVATE "${SCORIA_HOST_SOURCE}/ggml/src")
target_link_libraries(rival-backend PRIVATE host::ggml)
target_link_options(rival-backend PRIVATE LINKER:-z,nodelete) # for when ggml opens it, and finds no entry point

add_library(load-backends MODULE load_backends.c)
target_link_libraries(load-backends PRIVATE host::ggml)

foreach(module flush_log slow_log)
    string(REPLACE _ - target ${module})
    add_library(${target} MODULE ${module}.c)
    target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
    set_target_properties(${target} PROPERTIES C_VISIBILITY_PRESET default)
endforeach()

add_executable(invalid-vulkan-call invalid_vulkan_call.c)
target_link_libraries(invalid-vulkan-call PRIVATE scoria-core)

set(here "${CMAKE_CURRENT_SOURCE_DIR}")
scoria_add_run(host-validation COMMAND ${here}/validation.sh)
scoria_add_run(host-logger COMMAND ${here}/logger.sh)
scoria_add_run(host-command COMMAND ${here}/command.sh)
scoria_add_run(host-loading COMMAND ${here}/loading.sh)
scoria_add_run(host-accepted COMMAND ${here}/accepted.sh)
scoria_add_run(host-ops COMMAND ${here}/ops.sh sample)
foreach(cases experts delta)
    scoria_add_run(host-ops-${cases} COMMAND ${here}/ops.sh ${cases})
endforeach()
scoria_add_run(host-architectures COMMAND ${here}/architectures.sh)
scoria_add_run(host-splits COMMAND ${here}/splits.sh ENVIRONMENT PROMPT_TOKENS=64)
scoria_add_run(host-logits COMMAND ${here}/logits.sh)
scoria_add_run(host-tuning COMMAND ${here}/tuning.sh)
scoria_add_run(host-preparation COMMAND ${here}/preparation.sh)
# The longest start first, so that the others run beside them.
set_tests_properties(host-ops host-ops-experts host-logits PROPERTIES COST 1000)

scoria_add_run(host-splits-512 COMMAND ${here}/splits.sh LABELS full)
scoria_add_run(host-ops-fused COMMAND ${here}/ops.sh fused LABELS full)
scoria_add_run(host-ops-threads COMMAND ${here}/ops.sh experts -j 4 LABELS full)
scoria_add_run(host-ops-all COMMAND ${here}/ops.sh all LABELS full)
scoria_add_run(host-ops-portable COMMAND ${here}/ops.sh wide LABELS full ENVIRONMENT SCORIA_TIER=portable)
scoria_add_run(host-ops-min-limits COMMAND ${here}/ops.sh wide LABELS full ENVIRONMENT SCORIA_TEST=min-limits)
foreach(width 4 16)
    scoria_add_run(host-ops-width-${width} COMMAND ${here}/ops.sh wide
        LABELS full ENVIRONMENT ${subgroups_of_${width}})
endforeach()
if(Python3_FOUND)
    scoria_add_run(host-imatrix COMMAND "${Python3_EXECUTABLE}" -B ${here}/test_imatrix.py
        LABELS full ENVIRONMENT ${bench_environment})
endif()
