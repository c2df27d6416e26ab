/* Numbers as short text, and the figures of a run of layers. */
#pragma once

#include "tui/views/engine_view.h"

#define HOT_MARK "■"
#define COLD_MARK "□"
#define DISK_MARK "·"

/* Each is a dash for NAN. A share is 0% or 100% only if it is exactly that. */
struct figure figure_share(double share);
struct figure figure_recall(double share); /* to a tenth, since it is so often near 100% */
struct figure figure_count(double count);
struct figure figure_rate(double rate);
struct figure figure_seconds(double seconds);
struct figure figure_bytes(double bytes);
/* "7" or "4-7". */
struct figure figure_layers(int first, int count);
/* "exact" where nothing can be missed. */
struct figure figure_hit(const struct layer_view *layer);
struct figure figure_computed(const struct layer_view *layer);

/* Layers with no FFN do not count. Neurons are summed, and shares pooled. */
struct layer_view layers_merge(const struct layer_view *layers, int count);
int layer_neurons(const struct layer_view *layer);
/* The neurons before the hot/cold boundary: those on the GPU if there is one. */
int layer_boundary(const struct layer_view *layer, bool has_gpu);
/* One of the eight blocks that rise from the baseline, for a share above 0. */
const char *rising_block(double share);
