/* Between an FFN's products: activations with each token's choice, made ready for down. */
#pragma once

#include "cuda/kernels/add_norm.cuh"
#include "cuda/kernels/choice.cuh"
#include "cuda/kernels/tasks.cuh"

DEVICE float neuron_value(const struct activate_arguments *a, int token, int neuron, size_t at)
{
    const struct choice *c = &a->choice;
    float gate = activated(c, neuron, c->gated ? a->gate[at] : a->up[at]);
    float up = c->gated ? activated_up(c, neuron, a->up[at]) : 1;
    if (a->result != VALUES_ADDED || token < a->dense_tokens)
        return a->result == VALUES_OF_GATE ? gate : a->result == VALUES_OF_UP ? up : gate * up;
    bool wanted = predictor_wants(c, token, neuron) && gate_wants(c, neuron, gate);
    uint32_t marks = neuron_judge(c, neuron, gate * up, wanted);
    if (c->marks)
        c->marks[a->tasks.list ? at : (size_t)token * c->neurons + neuron] = (uint8_t)marks;
    return marks & MARK_ADDED ? gate * up : 0;
}

/* Grid: a warp for each 128 neurons of each member of each task. */
KERNEL(activate, BLOCK)
{
    int size = a.values.width, pieces = padded_groups(size) / 4;
    int warp = (int)blockIdx.x * (BLOCK / WARP) + warp_number();
    int index = warp / pieces / a.tasks.members;
    int pair =
        index < a.tasks.count ? task_pair(&a.tasks, index, warp / pieces % a.tasks.members) : -1;
    if (pair < 0)
        return;
    int column = 4 * (warp % pieces * WARP + lane_number());
    int neuron = a.first_neuron + task_find(&a.tasks, index).slice * size + column;
    struct floats values = floats_zero();
    UNROLLED
    for (int i = 0; i < 4; i++)
        if (column < size && neuron < a.choice.neurons)
            values.at[i] = neuron_value(&a, pair / a.tasks.per_token, neuron + i,
                                        (size_t)pair * size + column + i);
    input_store(&a.values, pair, column, values);
}
