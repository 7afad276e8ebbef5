// Compares the running ggml's public structs and constants with Scoria's headers, through what its own
// functions write and return.
#pragma once

// What differs, such as "struct ggml_tensor". NULL if nothing does.
const char *structs_find_change(void);
