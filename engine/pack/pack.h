/* The pack: a model's weights in our own layout, in one file that is mapped to run it. */
#pragma once

#include "engine/base/pool.h"
#include "engine/base/progress.h"
#include "engine/import/source.h"

/* What a profile knows of one layer. Any pointer may be NULL. */
struct pack_layer {
    /* [neurons]: the source's number of the neuron to store in each place. With experts, each run
     * of neurons / experts places holds one expert's neurons, and so orders the experts too. */
    const int32_t *order;
    /* The importance of each column, as row_quantize takes it. */
    const float *attention_importance; /* [width], for q, k and v */
    const float *output_importance;    /* [heads * head_dim] */
    const float *ffn_importance;       /* [width], for gate and up */
    const float *down_importance;      /* [width]: a down row runs along the residual */
};

/* {0} makes a draft. Its neurons keep the source's order, unless the source has activation counts
 * to sort them by. */
struct pack_settings {
    enum precision precision;
    const struct pack_layer *layers; /* [layers], or NULL */
    const float *head_importance;    /* [width], or NULL */
};

/* The model that packing would give, with every type, size and stride, but no weights: what is
 * present points at a placeholder that must not be read. `file.size` is the pack's size, to within
 * its table of contents. It does not borrow the source. Close it with model_close. */
struct model *pack_outline(const struct source *s, enum precision precision, struct error *err);

/* The disk space that the pack needs. */
uint64_t pack_bytes(const struct source *s, enum precision precision);

/* Checks that there is room, then writes the pack atomically. Its bytes do not depend on the
 * number of threads. The stage that it reports is "packing". */
bool pack_write(const struct source *s, const struct pack_settings *settings, const char *path,
                struct pool *pool, const struct progress *progress, struct error *err);

/* Maps a pack, and checks all that kernels will trust. It needs no source. NULL on failure, with
 * `err` set: the pack is then damaged or from another version, and should be written again. */
struct model *model_open(const char *path, struct error *err);
void model_close(struct model *m);
