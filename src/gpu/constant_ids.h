// Specialisation constants 0 to GPU_MAX_CONSTANTS - 1 are the shader's own. The other two are set for every
// pipeline. Both C and GLSL include this.
#ifndef SCORIA_GPU_CONSTANT_IDS_H
#define SCORIA_GPU_CONSTANT_IDS_H

#define GPU_MAX_CONSTANTS 39
#define GPU_CONSTANT_THREADS 100
#define GPU_CONSTANT_SUBGROUP_SIZE 101

#endif
