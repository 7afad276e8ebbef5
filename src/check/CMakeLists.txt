# The checker and the report use only llama.cpp's public interfaces, so that they can judge any backend.
file(GLOB_RECURSE check_sources CONFIGURE_DEPENDS *.c ../report/*.c)
add_library(scoria-check STATIC ${check_sources})
target_link_libraries(scoria-check PUBLIC scoria-core)
