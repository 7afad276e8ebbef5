// For a program that loads a model only to plan it.
#pragma once

// llama.cpp reads a mapped model through once, unless the CPU backend says that the machine has NUMA nodes.
// This has it say so for the rest of the process. That backend must have been loaded.
void prefetch_disable(void);
