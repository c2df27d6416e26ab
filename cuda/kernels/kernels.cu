/* What nvcc compiles, once for each architecture. */
#include "cuda/kernels/platform.cuh"

#include "cuda/kernels/all.cuh"
