// The float64 references of convolutions. The CPU backend rounds an image to its kernel's type, and does not
// follow every stride.
#pragma once

#include "cases/float64.h"

// The first is of IM2COL, IM2COL_3D, CONV_2D, CONV_3D and CONV_2D_DW.
float64_reference convolution_reference, transposed_convolution_reference;
