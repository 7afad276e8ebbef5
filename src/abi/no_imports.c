// The linker takes this file from the archive only for a program that has no generated imports.
#include "abi/imports.h"

const struct import imports[] = {{0}};
