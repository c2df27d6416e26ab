/* The down rows of ReLU experts, of which only those that fired are read. */
#pragma once

#include "cuda/kernels/rows.cuh"
#include "cuda/kernels/tasks.cuh"

enum { FIRED_QUADS = FIRED_COLUMNS / 4, FIRED_TEAMS = WIDE_BLOCK / FIRED_QUADS };

/* A thread owns four columns, and its team takes every FIRED_TEAMS-th of the listed rows. Grid:
 * each member of each task, and runs of FIRED_COLUMNS. */
KERNEL(add_fired, WIDE_BLOCK)
{
    SHARED int rows[WIDE_BLOCK];
    SHARED float amounts[WIDE_BLOCK], parts[WIDE_BLOCK][4];
    int index = (int)blockIdx.x / a.tasks.members;
    int pair = task_pair(&a.tasks, index, (int)blockIdx.x % a.tasks.members);
    if (pair < 0)
        return;
    struct rows down = a.down;
    down.data += task_find(&a.tasks, index).slot * a.tasks.slot_bytes;
    int team = thread_number() / FIRED_QUADS;
    int column = (int)blockIdx.y * FIRED_COLUMNS + 4 * (thread_number() % FIRED_QUADS);
    struct floats sum = floats_zero();
    for (int first = 0; first < down.count; first += WIDE_BLOCK) {
        int neuron = first + thread_number(), rank;
        float value = neuron < down.count ? a.values[(size_t)pair * down.count + neuron] : 0;
        int count = block_rank(value != 0, &rank);
        if (value != 0) {
            rows[rank] = neuron;
            amounts[rank] = value;
        }
        block_sync();
        UNROLLED_BY_4
        for (int i = team; column < down.width && i < count; i += FIRED_TEAMS)
            sum = floats_add(sum, amounts[i], weights_decode(&down, rows[i], column));
    }
    store_floats(parts[thread_number()], sum);
    block_sync();
    for (int other = 1; team == 0 && other < FIRED_TEAMS; other++)
        sum = floats_add(sum, 1, load_floats(parts[other * FIRED_QUADS + thread_number()]));
    if (team == 0 && column < down.width)
        store_floats(a.out + (size_t)pair * down.width + column, sum);
    stopwatch_touch(a.stopwatch);
}
