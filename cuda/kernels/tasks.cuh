/* Finding a launch's work in `struct tasks`, and storing its results. */
#pragma once

#include "cuda/kernels/together.cuh"

DEVICE struct task task_find(const struct tasks *t, int index)
{
    if (t->list)
        return t->list[index];
    struct task task = {index, index, t->members,
                        (1U << smaller(t->members, MAX_DECODE_TOKENS)) - 1};
    return task;
}

DEVICE int task_pair(const struct tasks *t, int index, int member)
{
    return t->list ? t->pairs[index * t->members + member] : member * t->per_token + index;
}

DEVICE void product_store(const struct product *p, int pair, int row, float value, bool rectified)
{
    value += p->rows.bias ? p->rows.bias[row] : 0;
    p->out[(size_t)pair * p->stride + row] = rectified ? fmaxf(value, 0) : value;
}
