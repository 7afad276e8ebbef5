# What cmake --install and CPack lay out. src/cli/machine.c finds lib/scoria/ from the command's own folder, so
# the tree may be moved. The command needs the host's libraries, and the host's programs come with them.
# One search path serves the build folder and the installed tree. To swap two, CMake would pad the first with
# empty entries, which the loader reads as the current folder.
set_target_properties(scoria PROPERTIES
    INSTALL_RPATH "$ORIGIN/host/bin;$ORIGIN/../lib/scoria/host/bin" BUILD_WITH_INSTALL_RPATH ON)
install(TARGETS scoria RUNTIME DESTINATION bin)
install(TARGETS ggml-scoria LIBRARY DESTINATION lib/scoria)
file(REAL_PATH "${SCORIA_HOST_BIN}" host_programs) # or the link itself would be installed
install(DIRECTORY "${host_programs}/" DESTINATION lib/scoria/host/bin USE_SOURCE_PERMISSIONS PATTERN "test-*" EXCLUDE)
install(FILES docs/scoria.1 DESTINATION share/man/man1)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/scoria)
install(DIRECTORY docs DESTINATION share/doc/scoria PATTERN scoria.1 EXCLUDE)

# The host's licence, and those of the libraries that are compiled into it.
file(GLOB host_licences "${SCORIA_HOST_SOURCE}/LICENSE" "${SCORIA_HOST_SOURCE}/licenses/*")
install(FILES ${host_licences} DESTINATION share/doc/scoria/llama.cpp)
file(GLOB vendored_licences RELATIVE "${SCORIA_HOST_SOURCE}/vendor" "${SCORIA_HOST_SOURCE}/vendor/*/LICENSE*")
foreach(licence IN LISTS vendored_licences)
    cmake_path(GET licence PARENT_PATH library)
    install(FILES "${SCORIA_HOST_SOURCE}/vendor/${licence}" DESTINATION share/doc/scoria/llama.cpp/${library})
endforeach()

set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME "scoria-${PROJECT_VERSION}-ggml-${SCORIA_GGML_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
