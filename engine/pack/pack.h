/* The pack: a model's weights in our own layout, in one file that is mapped to run it. */
#pragma once

#include "engine/base/pool.h"
#include "engine/base/progress.h"
#include "engine/import/source.h"

/* The form of a pack's FFNs: see struct ffn. With records, ReLU experts have down transposed. Other
 * experts, and a dense FFN beside any, are plain matrices in both. */
enum ffn_form { FORM_MATRICES, FORM_RECORDS };

/* What a profile knows of one layer. Any pointer may be NULL. */
struct pack_layer {
    /* Records only, [neurons]: the source's number of the neuron to store in each place. */
    const int32_t *order;
    /* The importance of each column, as row_quantize takes it, for weights that are rounded. */
    const float *attention_importance; /* [width], for all that reads the mixer's input */
    const float *output_importance;    /* for the mixer's output matrix, and as wide */
    const float *ffn_importance;       /* [width], for gate and up, the experts' too */
    const float *down_importance;   /* [width]: for transposed rows, which run along the residual */
    const float *neuron_importance; /* matrices, [neurons]: for a dense FFN's down */
};

/* Records with no order keep the source's, unless it has activation counts to sort them by. */
struct pack_settings {
    enum precision precision;
    enum ffn_form form;
    const struct pack_layer *layers; /* [layers], or NULL */
    const float *head_importance;    /* [width], or NULL */
};

/* The model that packing would give, with every type, size and stride, but no weights: what is
 * present points at a placeholder that must not be read. `file.size` is the pack's size, to within
 * its table of contents. It does not borrow the source. Close it with model_close. */
struct model *pack_outline(const struct source *s, enum precision precision, enum ffn_form form,
                           struct error *err);

/* The disk space that the pack needs; 0 if memory ran out. */
uint64_t pack_bytes(const struct source *s, enum precision precision, enum ffn_form form);

/* Checks that there is room, then writes the pack atomically. Its bytes do not depend on the
 * number of threads. The stage that it reports is "packing". */
bool pack_write(const struct source *s, const struct pack_settings *settings, const char *path,
                struct pool *pool, const struct progress *progress, struct error *err);

/* Maps a pack, and checks all that kernels will trust. It needs no source. NULL on failure, with
 * `err` set: the pack is then damaged or from another version, and should be written again. */
struct model *model_open(const char *path, struct error *err);
void model_close(struct model *m);
