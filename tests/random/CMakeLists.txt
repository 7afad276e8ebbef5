add_executable(random-graphs test_random_graphs.c builder.c differential.c model.c plans.c self_tests.c store.c)
target_link_libraries(random-graphs PRIVATE test-support)
target_link_options(random-graphs PRIVATE LINKER:--wrap=pass_fuse,--wrap=pass_assign_memory,--wrap=pass_schedule
    LINKER:--wrap=executor_record,--wrap=tuning_cache_find,--wrap=tuning_cache_store)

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

# The quick suites' models soon have all their pipelines, so further seeds are cheap.
scoria_add_run(random-graphs-many COMMAND ${program} quick 100 2000 LABELS full)
scoria_add_run(random-graphs-many-small-memory COMMAND ${program} small-memory 100 500
    LABELS full ENVIRONMENT SCORIA_TEST=small-memory)
scoria_add_run(random-graphs-many-audit COMMAND ${program} quick 100 100
    LABELS full ENVIRONMENT SCORIA_TEST=audit,small-memory)
# Each seed of the full suite brings new ones, which take lavapipe seconds to compile.
scoria_add_run(random-graphs-full COMMAND ${program} full LABELS full)
scoria_add_run(random-graphs-min-limits COMMAND ${program} full 100 8 LABELS full ENVIRONMENT SCORIA_TEST=min-limits)
scoria_add_run(random-graphs-portable COMMAND ${program} full 200 8 LABELS full ENVIRONMENT SCORIA_TIER=portable)

# In this seed, the operands of Mamba-2's step end where their buffer does. A change to the blocks of
# model.c draws another model, and then needs another seed.
scoria_add_run(random-graphs-guarded COMMAND env LD_PRELOAD=$<TARGET_FILE:guard-pages> ${program} short 38 1)
