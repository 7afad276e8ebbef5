# Writes OUTPUT, a C file with a hash of SOURCES. Rankings and passed self-tests are cached under it.
foreach(source ${SOURCES})
    file(SHA1 "${source}" hash)
    string(SHA1 all "${all}${hash}")
endforeach()
file(WRITE "${OUTPUT}" "const char kernels_build_id[] = \"${all}\";\n")
