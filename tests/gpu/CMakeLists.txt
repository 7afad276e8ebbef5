scoria_add_test(gpu-heaps SOURCES test_heaps.c)
