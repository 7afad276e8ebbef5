# The toolchain for Windows, from environments/mingw.yml in MINGW_PREFIX.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES MINGW_PREFIX)
set(CMAKE_C_COMPILER "${MINGW_PREFIX}/bin/x86_64-w64-mingw32-gcc")
set(CMAKE_CXX_COMPILER "${MINGW_PREFIX}/bin/x86_64-w64-mingw32-g++")
set(CMAKE_RC_COMPILER "${MINGW_PREFIX}/bin/x86_64-w64-mingw32-windres")
