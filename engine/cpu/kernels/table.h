/* Template: every kernel, gathered for one instruction set's table. */
#pragma once

#include "engine/cpu/kernels/add.h"
#include "engine/cpu/kernels/attend.h"
#include "engine/cpu/kernels/dot.h"
#include "engine/cpu/kernels/multiply.h"
#include "engine/cpu/kernels/recur.h"

#define KERNEL_TABLE(level)                                                                        \
    {                                                                                              \
        .name = (level), .lanes = LANES, .round = round_token, .dot = dot, .add = add,             \
        .unpack_rows = unpack_rows, .unpack_columns = unpack_columns, .multiply = multiply,        \
        .attend = attend, .recur = recur, .soft_cap = soft_cap, .scale = scale_floats,             \
        .normalize = normalize, .activate = activate, .accumulate = accumulate,                    \
        .read = read_bytes,                                                                        \
    }
