/* The forward pass: which device runs each stage of a step. */
#pragma once

#include "engine/base/progress.h"
#include "engine/device/device.h"

struct forward {
    const struct model *model;
    const struct placement *placement; /* may be NULL */
    struct device *cpu, *gpu;
    const struct step *step;
    float *residual;       /* [token][width], where it passes through the host */
    struct device *holder; /* the device that has the residual; NULL while the host does */
};

/* Writes the tokens' embeddings [token][width], the first being at `position`. */
void forward_embed(const struct forward *f, const int32_t *tokens, int count, int position,
                   float *residual);

/* The room that the next needs for so many tokens. */
size_t forward_per_layer_floats(const struct shape *s, int tokens);
/* After forward_begin(), writes the step's `per_layer_inputs` for these layers at the start of
 * `room`. */
void forward_embed_per_layer(const struct forward *f, const int32_t *tokens, int first_layer,
                             int end_layer, float *room);

/* Starts a step, whose input is in `residual`. Borrows both. */
void forward_begin(struct forward *f, const struct step *step, float *residual);
bool forward_layer(struct forward *f, int layer, struct error *err);
/* Logits [count][vocabulary] for the step's tokens from `first`. */
bool forward_head(struct forward *f, int first, int count, float *logits, struct error *err);
/* Waits for the step's layers, and leaves their output in its `residual`. */
bool forward_end(struct forward *f, struct error *err);

/* The device that holds a layer's mixer and state. */
struct device *forward_home(const struct forward *f, int layer);
