# Writes env.sh into the build folder.
set(SCORIA_TOOLS "" CACHE PATH "The environment made from environments/tools.yml, if there is one")

find_file(SCORIA_LAVAPIPE NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json
    PATH_SUFFIXES share/vulkan/icd.d DOC "The manifest of lavapipe, Mesa's software driver")

# With the environment's whole lib/ on LD_LIBRARY_PATH, its libraries would displace the system's in every
# program of the shell. This folder has only the loader, and a C++ runtime that is new enough for lavapipe.
if(SCORIA_TOOLS)
    file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/loader")
    foreach(library libvulkan.so.1 libstdc++.so.6)
        file(CREATE_LINK "${SCORIA_TOOLS}/lib/${library}" "${PROJECT_BINARY_DIR}/loader/${library}" SYMBOLIC)
    endforeach()
endif()

configure_file("${CMAKE_CURRENT_LIST_DIR}/env.sh.in" "${PROJECT_BINARY_DIR}/env.sh" @ONLY)
