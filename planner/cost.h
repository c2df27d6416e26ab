/* The cost model, a layer at a time: the time and the bytes that one split takes. */
#pragma once

#include "planner/planner.h"

/* The bytes that a token reads of the layer's first `steps` steps. */
double cost_read_bytes(const struct layer_load *load, int steps);
double cost_attention_seconds(const struct layer_load *load, bool on_gpu, const struct machine *m);
/* The time to fetch every neuron of one step from disk. */
double cost_fetch_seconds(const struct layer_load *load, const struct machine *m);
double cost_head_seconds(const struct workload *w, bool on_gpu, const struct machine *m);
/* What sharing the layer between the devices takes. */
double cost_handoff_seconds(const struct layer_load *load, const struct machine *m);

/* The slower of the GPU's neurons and the CPU's with their hand-off. The CPU's
 * take as long as computing them or fetching them, whichever is slower. A token's few
 * experts may fall anywhere, so for a mixture this is the mean over all the ways that they can. */
double cost_ffn_seconds(const struct layer_load *load, struct layer_split split,
                        const struct machine *m);
/* The same with attention. */
double cost_layer_seconds(const struct layer_load *load, struct layer_split split,
                          const struct machine *m);

/* Attention's weights with the predictor and the KV cache. */
uint64_t cost_attention_bytes(const struct layer_load *load);
uint64_t cost_layer_vram(const struct layer_load *load, struct layer_split split);
uint64_t cost_layer_ram(const struct layer_load *load, struct layer_split split);

/* The fewest steps that are faster on the GPU, hand-off included, than on the CPU. The whole
 * layer, which needs no hand-off, if no fewer are. */
int cost_least_paying_steps(const struct layer_load *load, const struct machine *m);
