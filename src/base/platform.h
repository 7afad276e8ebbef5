// What compilers spell differently for Windows.
#pragma once

#ifdef _WIN32
#define OS_EXPORT __declspec(dllexport)
#define OS_CONSTANTS_SECTION ".rdata,\"dr\""
#define OS_PRINTF gnu_printf // plain printf would mean the formats from before C99
#else
#define OS_EXPORT __attribute__((visibility("default")))
#define OS_CONSTANTS_SECTION ".rodata"
#define OS_PRINTF printf
#endif
