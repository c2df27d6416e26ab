/* The CPU as a device. Its stages run at once, on the pool, and read the weights where they lie. */
#pragma once

#include "engine/device/device.h"

/* Borrows `model` and the pool. `options->batch` is already resolved. NULL on failure. */
struct device *cpu_open(const struct model *model, const struct session_options *options,
                        struct error *err);

/* Helps a layer's home, within a step that it has loaded. Returns the sum [token][width] of what
 * was left to it, good until its next stage: an expert's down bias is in it, but not a dense FFN's.
 * NULL on failure. */
const float *cpu_assist(struct device *d, int layer, const struct handoff *in, struct error *err);
/* What its own `mix` and `select` made last. */
struct handoff cpu_handoff(struct device *d);

/* For a multi-token layer. The first takes rows of the model's width, and the others the tokens of
 * a step that is loaded. The last does only as much of `mix` as fills the layer's KV cache. */
void cpu_normalize(struct device *d, const struct norm *norm, const float *values, int rows,
                   float *out);
void cpu_multiply(struct device *d, const struct linear *l, const float *values, float *out);
void cpu_store_keys(struct device *d, int layer);

/* Applies the shape's scale and cap to a head's result. */
void cpu_finish_logits(struct device *d, float *logits, size_t count);

/* The most memory that a chat's session takes besides its weights and state. */
size_t cpu_scratch_bytes(const struct model *model, int batch, int threads);

/* The instruction set that a CPU device would use, such as "avx2". NULL on failure. */
const char *cpu_level(struct error *err);
