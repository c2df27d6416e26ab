/* All that a model's config says, with its family's defaults filled in. */
#pragma once

#include "engine/formats/gguf.h"
#include "engine/import/family.h"
#include "engine/import/rope.h"

struct blueprint {
    const char *asked_activation; /* set before reading, to overrule the model's own; or NULL */
    const struct family *family;
    bool is_gguf;
    struct shape shape;
    struct layer layers[MAX_LAYERS + 1]; /* a multi-token layer may follow the last */
    uint64_t parts[MAX_LAYERS + 1];      /* as in struct family */
    uint64_t biases;                     /* the parts that must have one; others may */
    bool tied_head;
    int extra_layers; /* multi-token ones, as the config counts them */
    struct rope full_rope, windowed_rope;
};

/* From the object in config.json. `b` starts as {0}, and `path` is for messages. */
bool blueprint_read(struct blueprint *b, const json_t *config, const char *path, struct error *err);
/* The same, for a family that is already known. */
bool blueprint_read_family(struct blueprint *b, const struct family *family, const json_t *config,
                           const char *path, struct error *err);
/* From a GGUF's metadata, and from those of its tensors that stand in for metadata. */
bool blueprint_read_gguf(struct blueprint *b, const struct gguf *g,
                         const struct tensor_set *tensors, struct error *err);

static inline const struct rope *blueprint_rope(const struct blueprint *b, int layer)
{
    return b->layers[layer].mixer.attention.window ? &b->windowed_rope : &b->full_rope;
}

/* The neurons of every layer, if all are dense and of one size; otherwise 0. */
int blueprint_common_neurons(const struct blueprint *b);

/* The rest is for families' hooks. These find each layer with attention, which rotates unless its
 * `rotary` is cleared, and with a dense FFN of `intermediate_size`. */

/* NOLINTBEGIN(bugprone-macro-parentheses): `l` is being declared */
#define EACH_LAYER(l, b)                                                                           \
    for (struct layer *l = (b)->layers; l < (b)->layers + (b)->shape.layers; l++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Gives every layer experts of the FFN's kind, and leaves that FFN with `dense_neurons`. */
void blueprint_add_experts(struct blueprint *b, struct config *c, int dense_neurons);
/* Gives windows to the layers that the config lists, or else to those from `first` on, but for
 * every `pattern`th; 0 excepts none. */
void blueprint_add_windows(struct blueprint *b, struct config *c, int first, int pattern);
/* Whether the config's list calls this layer `special`. The only other kind is full attention. */
bool blueprint_lists_as(struct config *c, int layer, const char *special);
/* Item `layer` of a list of numbers or flags, or `fallback` if there is no such list. */
bool blueprint_layer_flag(struct config *c, const char *key, int layer, bool fallback);
