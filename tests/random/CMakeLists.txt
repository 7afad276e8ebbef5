add_executable(random-graphs test_random_graphs.c builder.c differential.c model.c plans.c store.c)
target_link_libraries(random-graphs PRIVATE test-support)
target_link_options(random-graphs PRIVATE LINKER:--wrap=pass_fuse,--wrap=pass_assign_memory,--wrap=pass_schedule)

set(program $<TARGET_FILE:random-graphs>)
scoria_add_run(random-graphs COMMAND ${program} quick)
scoria_add_run(random-graphs-small-memory COMMAND ${program} small-memory ENVIRONMENT SCORIA_TEST=small-memory)
scoria_add_run(random-graphs-serial COMMAND ${program} short ENVIRONMENT SCORIA_SERIAL=1)
foreach(mode audit short-submissions)
    scoria_add_run(random-graphs-${mode} COMMAND ${program} short ENVIRONMENT SCORIA_TEST=${mode})
endforeach()
# They share their pipelines, which the first should be the only one to compile.
set_tests_properties(random-graphs random-graphs-small-memory random-graphs-serial random-graphs-audit
    random-graphs-short-submissions PROPERTIES RESOURCE_LOCK random-graphs)

scoria_add_run(random-graphs-full COMMAND ${program} full LABELS full)
scoria_add_run(random-graphs-full-small-memory COMMAND ${program} full 1000 500
    LABELS full ENVIRONMENT SCORIA_TEST=small-memory)
scoria_add_run(random-graphs-full-audit COMMAND ${program} full 2000 100
    LABELS full ENVIRONMENT SCORIA_TEST=audit,small-memory)
scoria_add_run(random-graphs-min-limits COMMAND ${program} full 3000 100 LABELS full ENVIRONMENT SCORIA_TEST=min-limits)
scoria_add_run(random-graphs-portable COMMAND ${program} full 4000 100 LABELS full ENVIRONMENT SCORIA_TIER=portable)
