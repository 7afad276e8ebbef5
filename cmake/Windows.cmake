# In place of a built host: ggml's two libraries, cross-compiled so that the plug-in can link to them.
enable_language(CXX)
set(BUILD_SHARED_LIBS ON)
set(GGML_BACKEND_DL ON)
set(GGML_CPU OFF)
set(GGML_NATIVE OFF)
set(CMAKE_POLICY_DEFAULT_CMP0077 NEW) # so that ggml's options keep the values above
add_subdirectory("${SCORIA_HOST_SOURCE}/ggml" host EXCLUDE_FROM_ALL)
add_library(host::ggml ALIAS ggml)
