# scoria_add_imports(NAME PREFIXES LIBRARY...): an object library that stands in for llama.cpp's libraries, as
# src/abi/imports.h describes. It has the functions that the libraries call and whose names match PREFIXES.
function(scoria_add_imports name prefixes)
    set(output "${PROJECT_BINARY_DIR}/${name}.c")
    list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
    add_custom_command(OUTPUT "${output}" COMMENT "Listing the imports in ${name}.c"
        DEPENDS ${ARGN} ${objects} "${PROJECT_SOURCE_DIR}/cmake/imports.c.in" "${PROJECT_SOURCE_DIR}/cmake/ListImports.cmake"
        COMMAND "${CMAKE_COMMAND}" "-DNM=${CMAKE_NM}" "-DOBJECTS=${objects}" "-DPREFIXES=${prefixes}" "-DOUTPUT=${output}"
                -P "${PROJECT_SOURCE_DIR}/cmake/ListImports.cmake" VERBATIM)
    add_library(${name} OBJECT "${output}")
    target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}/src")
endfunction()
