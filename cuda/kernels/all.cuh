/* Every kernel. A platform's definitions must come first. */
#pragma once

#include "cuda/kernels/attention.cuh"
#include "cuda/kernels/batch.cuh"
#include "cuda/kernels/dot.cuh"
#include "cuda/kernels/memory.cuh"
#include "cuda/kernels/neurons.cuh"
#include "cuda/kernels/tiles.cuh"
