scoria_add_test(ops-layouts SOURCES test_layouts.c)
