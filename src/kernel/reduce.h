// The shared memory of kernel/glsl/reduce.glsl: a float for each subgroup, for each of this many reductions.
#ifndef SCORIA_KERNEL_REDUCE_H
#define SCORIA_KERNEL_REDUCE_H

#define REDUCTION_TURNS 3

#endif
