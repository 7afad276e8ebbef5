# An unmodified llama.cpp, fetched and built outside the checkout while CMake configures. The plug-in and the
# command need only its headers.
# Defines SCORIA_HOST_SOURCE, SCORIA_GGML_VERSION and SCORIA_HOST_API; SCORIA_HOST_BUILD if any of it is built; and
# for its libraries or programs SCORIA_HOST_BIN, host::ggml-base, host::ggml, host::llama and host::mtmd.
set(LLAMA_CPP_SOURCE "" CACHE PATH "A llama.cpp checkout to build against, in place of the pinned release")
set(LLAMA_CPP_RELEASE "" CACHE STRING "The pinned release: v0.9.0, which is the default, or v0.4.0")
set(LLAMA_CPP_PARTS programs CACHE STRING "What to build of llama.cpp: source, libraries, programs, package or windows")

execute_process(
    COMMAND "${PROJECT_SOURCE_DIR}/scripts/host.sh" "${LLAMA_CPP_PARTS}" "${LLAMA_CPP_SOURCE}" "${LLAMA_CPP_RELEASE}"
    OUTPUT_VARIABLE host OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/scripts/host.sh")

# The source goes by its real path, so that a change of llama.cpp recompiles everything.
set(SCORIA_HOST_SOURCE "${host}/src")
file(STRINGS "${SCORIA_HOST_SOURCE}/ggml/CMakeLists.txt" version_parts REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR|PATCH) ")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_parts}")
list(JOIN version_parts . SCORIA_GGML_VERSION)
file(STRINGS "${SCORIA_HOST_SOURCE}/ggml/src/ggml-backend-impl.h" api_line REGEX "define GGML_BACKEND_API_VERSION ")
string(REGEX MATCH "[0-9]+" SCORIA_HOST_API "${api_line}")

if(LLAMA_CPP_PARTS STREQUAL source)
    return()
elseif(LLAMA_CPP_PARTS MATCHES "package|windows")
    set(SCORIA_HOST_BUILD "${host}/${LLAMA_CPP_PARTS}")
    return()
endif()
set(SCORIA_HOST_BUILD "${host}/build")

# The libraries go by the link, so that run paths are relative and a copy of the build folder works elsewhere.
set(SCORIA_HOST_BIN "${PROJECT_BINARY_DIR}/host/bin")
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/host")
file(CREATE_LINK "${SCORIA_HOST_SOURCE}" "${PROJECT_BINARY_DIR}/host/src" SYMBOLIC)
file(CREATE_LINK "${SCORIA_HOST_BUILD}/bin" "${SCORIA_HOST_BIN}" SYMBOLIC)

foreach(library ggml-base ggml llama mtmd)
    add_library(host::${library} SHARED IMPORTED GLOBAL)
    set_target_properties(host::${library} PROPERTIES IMPORTED_LOCATION "${SCORIA_HOST_BIN}/lib${library}.so")
endforeach()
target_include_directories(host::ggml-base INTERFACE "${SCORIA_HOST_SOURCE}/ggml/include")
target_include_directories(host::llama INTERFACE "${SCORIA_HOST_SOURCE}/include")
target_include_directories(host::mtmd INTERFACE "${SCORIA_HOST_SOURCE}/tools/mtmd")
target_link_libraries(host::ggml INTERFACE host::ggml-base)
target_link_libraries(host::llama INTERFACE host::ggml)
target_link_libraries(host::mtmd INTERFACE host::llama)

include("${CMAKE_CURRENT_LIST_DIR}/Environment.cmake")
