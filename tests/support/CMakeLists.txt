# The harness that scoria_add_test links into every test program.
add_library(test-support STATIC backends.c compare.c rig.c scene.c values.c variants.c)
target_include_directories(test-support PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(test-support PUBLIC scoria-core host::ggml cmocka::cmocka m)
target_link_options(test-support PUBLIC LINKER:--no-as-needed) # an archive that comes later may need ggml

add_library(test-support-model STATIC model.c)
target_link_libraries(test-support-model PUBLIC test-support host::llama)
