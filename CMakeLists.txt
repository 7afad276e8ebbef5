cmake_minimum_required(VERSION 3.22)
project(scoria VERSION 0.1.0 LANGUAGES C)

set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
include(cmake/Host.cmake)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_compile_definitions(_XOPEN_SOURCE=700 SCORIA_HOST_API=${SCORIA_HOST_API})
add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wvla -Wno-missing-field-initializers)

find_package(Threads REQUIRED)
find_path(VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS "$ENV{VULKAN_SDK}/include")
if(NOT VULKAN_INCLUDE_DIR)
    message(FATAL_ERROR "The Vulkan headers are missing: install the Vulkan SDK, or build with make, which fetches them.")
endif()

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
    message(FATAL_ERROR "xxhash.h is missing: apt install libxxhash-dev, or build with make, which fetches it.")
endif()

include(cmake/Shaders.cmake)

# Everything but the command and its checker. The plug-in, the command and the tests all link it.
file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/(cli|check|check/families)/[^/]*$")
add_library(scoria-core STATIC ${core_sources})
target_include_directories(scoria-core PUBLIC src)
target_include_directories(scoria-core SYSTEM PUBLIC "${VULKAN_INCLUDE_DIR}" "${XXHASH_INCLUDE_DIR}"
    "${SCORIA_HOST_SOURCE}/ggml/src")
target_compile_definitions(scoria-core PUBLIC
    SCORIA_VERSION="${PROJECT_VERSION}" SCORIA_GGML_VERSION="${SCORIA_GGML_VERSION}")
target_link_libraries(scoria-core PUBLIC host::ggml Threads::Threads ${CMAKE_DL_LIBS} m)
scoria_embed_shaders(scoria-core)

# The entry points pull the rest out of the archive. The plug-in must use the ggml of the program that
# loads it, so it has no run path.
add_library(ggml-scoria MODULE src/plugin/registry.c)
target_link_libraries(ggml-scoria PRIVATE scoria-core)
set_target_properties(ggml-scoria PROPERTIES SKIP_BUILD_RPATH ON)
if(WIN32)
    # Only the plug-in is built, and it brings its own threads library.
    set_target_properties(ggml-scoria PROPERTIES PREFIX "")
    target_link_options(ggml-scoria PRIVATE -static)
    return()
endif()
target_link_options(ggml-scoria PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)

enable_testing()
foreach(folder src/check src/cli bench tests)
    add_subdirectory(${folder})
endforeach()
include(cmake/Install.cmake)
