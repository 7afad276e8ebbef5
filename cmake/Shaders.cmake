# Compiles each NAME.comp under src/ to SPIR-V and embeds it as `shader_NAME`, declared in the generated shaders.h.
# A shader that includes kernel/formats/format.glsl is compiled once for each weight format in src/kernel/formats/list.h,
# and `shader_NAME` is then an array in that list's order.
# After a line "// Built only for formats of blocks." the entries for floats are empty.
# A line "// Built again as NAME, with MACRO defined." gives a second shader from the same source.
# A shader with a line "// Built optimised." has its functions inlined and its variables in SSA form. NVIDIA's compiler
# unrolls no loop in a module above some size, and counts the code that the constants leave dead.
find_program(GLSLC glslc HINTS "$ENV{VULKAN_SDK}/bin")
if(NOT GLSLC)
    message(FATAL_ERROR "glslc is missing: install the Vulkan SDK, or build with make, which fetches it.")
endif()
# glslc can write invalid code, which crashes drivers.
find_program(SPIRV_VAL spirv-val HINTS "$ENV{VULKAN_SDK}/bin")
if(NOT SPIRV_VAL)
    message(WARNING "spirv-val is missing, so the shaders are not validated; install it with: apt install spirv-tools")
endif()

set(shader_folder "${PROJECT_BINARY_DIR}/shaders")

# Adds one shader's two builds (see struct gpu_shader) to `binaries` and `definitions`, and its initialiser to `entries`.
macro(scoria_compile_shader source name)
    foreach(form pushed indirect)
        set(binary "${shader_folder}/${name}.${form}.spv")
        string(TOUPPER "-D${form}_ARGUMENTS" form_flag)
        if(SPIRV_VAL)
            set(validation COMMAND "${SPIRV_VAL}" --target-env vulkan1.3 --scalar-block-layout "${binary}")
        endif()
        add_custom_command(OUTPUT "${binary}" DEPENDS "${source}" DEPFILE "${binary}.d"
            COMMENT "Compiling shader ${name}"
            COMMAND "${GLSLC}" --target-env=vulkan1.3 -Werror -I "${PROJECT_SOURCE_DIR}/src"
                    ${form_flag} ${ARGN} -MD -MF "${binary}.d" -o "${binary}" "${source}"
            ${validation} VERBATIM)
        list(APPEND binaries "${binary}")
        string(APPEND definitions "EMBED(${name}_${form}, \"${binary}\");\n")
    endforeach()
    string(APPEND entries "SHADER(${name}), ")
endmacro()

# Declares and defines `shader_NAME`. Further arguments go to glslc.
macro(scoria_add_shader source name)
    file(STRINGS "${source}" reads_weights REGEX "#include \"kernel/formats/format.glsl\"")
    set(entries "")
    if(reads_weights)
        file(STRINGS "${source}" needs_blocks REGEX "^// Built only for formats of blocks")
        foreach(format ${formats})
            file(STRINGS "${PROJECT_SOURCE_DIR}/src/kernel/formats/${format}.glsl" is_float REGEX "^#define ELEMENT_BYTES")
            if(needs_blocks AND is_float)
                string(APPEND entries "{0}, ")
            else()
                scoria_compile_shader("${source}" ${name}_${format} ${ARGN} -I "${shader_folder}/${format}" -I "${shader_folder}")
            endif()
        endforeach()
        string(APPEND definitions "const struct gpu_shader shader_${name}[] = {${entries}};\n")
        string(APPEND declarations "extern const struct gpu_shader shader_${name}[];\n")
    else()
        scoria_compile_shader("${source}" ${name} ${ARGN})
        string(APPEND definitions "const struct gpu_shader shader_${name} = SHADER(${name});\n")
        string(APPEND declarations "extern const struct gpu_shader shader_${name};\n")
    endif()
endmacro()

function(scoria_embed_shaders target)
    set(format_list "${PROJECT_SOURCE_DIR}/src/kernel/formats/list.h")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${format_list}")
    file(READ "${format_list}" formats)
    string(REGEX MATCHALL "X\\([A-Za-z0-9_]+" formats "${formats}")
    list(TRANSFORM formats REPLACE "X\\(" "")
    foreach(format ${formats})
        file(CONFIGURE OUTPUT "${shader_folder}/${format}/chosen_format.glsl" CONTENT "#include \"kernel/formats/${format}.glsl\"\n")
    endforeach()
    include("${PROJECT_SOURCE_DIR}/src/kernel/formats/nibble_tables.cmake")

    file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/*.comp")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources}) # their text says how they are built
    foreach(source ${sources})
        get_filename_component(stem "${source}" NAME_WE)
        file(STRINGS "${source}" optimise REGEX "^// Built optimised")
        list(TRANSFORM optimise REPLACE ".+" "-O")
        scoria_add_shader("${source}" ${stem} ${optimise})
        file(STRINGS "${source}" second_build REGEX "^// Built again as [a-z_0-9]+, with [A-Z_]+ defined")
        if(second_build MATCHES "as ([a-z_0-9]+), with ([A-Z_]+)")
            set(second_name ${CMAKE_MATCH_1})
            scoria_add_shader("${source}" ${second_name} ${optimise} -D${CMAKE_MATCH_2})
        endif()
    endforeach()
    configure_file("${PROJECT_SOURCE_DIR}/cmake/shaders.h.in" "${shader_folder}/shaders.h" @ONLY)
    configure_file("${PROJECT_SOURCE_DIR}/cmake/shaders.c.in" "${shader_folder}/shaders.c" @ONLY)
    set_source_files_properties("${shader_folder}/shaders.c" PROPERTIES OBJECT_DEPENDS "${binaries}")

    # The SPIR-V itself is hashed, since another glslc makes other kernels of the same text.
    file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/ops/*.[ch]" "${PROJECT_SOURCE_DIR}/src/kernel/*.[ch]")
    list(APPEND kernel_sources ${binaries})
    add_custom_command(OUTPUT "${shader_folder}/build_id.c" DEPENDS ${kernel_sources} COMMENT "Hashing the kernels"
        COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${kernel_sources}" "-DOUTPUT=${shader_folder}/build_id.c"
                -P "${PROJECT_SOURCE_DIR}/cmake/BuildId.cmake" VERBATIM)

    target_sources(${target} PRIVATE "${shader_folder}/shaders.c" "${shader_folder}/build_id.c" ${binaries})
    target_include_directories(${target} PUBLIC "${shader_folder}")
endfunction()
