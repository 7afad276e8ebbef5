// What is spelt differently for Windows.
#pragma once

#ifdef _WIN32
#define OS_EXPORT __declspec(dllexport)
#define OS_CONSTANTS_SECTION ".rdata,\"dr\""
#define OS_PRINTF gnu_printf // plain printf would mean the formats from before C99
#define OS_SLASHES "/\\"
#define OS_PATH_SEPARATOR ";"
#define OS_PROGRAM_ENDING ".exe"
#define OS_LIBRARY_START ""
#define OS_LIBRARY_ENDING ".dll"
#define OS_LIBRARY_VARIABLE "PATH"
#define OS_EXECUTABLE R_OK // for access
#define OS_NAME "Windows"
#define OS_HOME_VARIABLE "USERPROFILE"
#define OS_SHELL_SPECIALS " \t'`$&|;<>()[]{}^%!#"
#define OS_SHELL_QUOTE "\""
#else
#define OS_EXPORT __attribute__((visibility("default")))
#define OS_CONSTANTS_SECTION ".rodata"
#define OS_PRINTF printf
#define OS_SLASHES "/"
#define OS_PATH_SEPARATOR ":"
#define OS_PROGRAM_ENDING ""
#define OS_LIBRARY_START "lib"
#define OS_LIBRARY_ENDING ".so"
#define OS_LIBRARY_VARIABLE "LD_LIBRARY_PATH"
#define OS_EXECUTABLE X_OK
#define OS_NAME "Linux"
#define OS_HOME_VARIABLE "HOME"
#define OS_SHELL_SPECIALS " \t\n\"'`\\$&|;<>()[]{}*?!#~"
#define OS_SHELL_QUOTE "'"
#endif

#define OS_LIBRARY(name) OS_LIBRARY_START name OS_LIBRARY_ENDING
