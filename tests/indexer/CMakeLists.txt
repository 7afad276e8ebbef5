scoria_add_test(indexer-scores SOURCES test_scores.c)
scoria_add_run(indexer-scores-portable COMMAND $<TARGET_FILE:indexer-scores>
    ENVIRONMENT SCORIA_TIER=portable SCORIA_TEST=audit,min-limits)

scoria_add_test(indexer-top-k SOURCES test_top_k.c)
scoria_add_run(indexer-top-k-audited COMMAND $<TARGET_FILE:indexer-top-k>
    ENVIRONMENT SCORIA_TEST=audit,min-limits LP_NATIVE_VECTOR_WIDTH=512)
