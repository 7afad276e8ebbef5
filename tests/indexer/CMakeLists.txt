scoria_add_test(indexer-scores SOURCES test_scores.c)
scoria_add_run(indexer-scores-portable COMMAND $<TARGET_FILE:indexer-scores>
    ENVIRONMENT SCORIA_TIER=portable SCORIA_TEST=audit,min-limits)

scoria_add_test(indexer-picks SOURCES test_picks.c)
scoria_add_run(indexer-picks-audited COMMAND $<TARGET_FILE:indexer-picks>
    ENVIRONMENT SCORIA_TEST=audit,min-limits LP_NATIVE_VECTOR_WIDTH=512)
