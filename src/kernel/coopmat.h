// The specialisation constants of kernel/glsl/coopmat.glsl. A shader that includes it numbers its own from 3.
#ifndef SCORIA_KERNEL_COOPMAT_H
#define SCORIA_KERNEL_COOPMAT_H

#define COOPMAT_M_CONSTANT 0
#define COOPMAT_N_CONSTANT 1
#define COOPMAT_K_CONSTANT 2

#endif
