/* Every kernel. A platform's definitions must come first. */
#pragma once

#include "cuda/kernels/activate.cuh"
#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/dot.cuh"
#include "cuda/kernels/fired.cuh"
#include "cuda/kernels/memory.cuh"
#include "cuda/kernels/neurons.cuh"
#include "cuda/kernels/recurrence.cuh"
#include "cuda/kernels/route.cuh"
#include "cuda/kernels/tiles.cuh"
