scoria_add_test(cases SOURCES test_cases.c)
