/* All that a model's config says, with its family's defaults filled in. */
#pragma once

#include "engine/formats/gguf.h"
#include "engine/import/rope.h"

struct blueprint {
    const char *asked_activation; /* set before reading, to overrule the model's own; or NULL */
    const struct family *family;
    struct shape shape;
    bool tied_head;
    bool qkv_biases, output_bias, ffn_biases; /* these must be there; any others may be */
    int windows[MAX_LAYERS];
    struct rope full_rope, windowed_rope;
};

/* From the object in config.json. `path` is for messages. */
bool blueprint_read(struct blueprint *b, const json_t *config, const char *path, struct error *err);
/* The same, for a family that is already known. */
bool blueprint_read_family(struct blueprint *b, const struct family *family, const json_t *config,
                           const char *path, struct error *err);
/* From a GGUF's metadata, and from those of its tensors that stand in for metadata. */
bool blueprint_read_gguf(struct blueprint *b, const struct gguf *g,
                         const struct tensor_set *tensors, struct error *err);

static inline const struct rope *blueprint_rope(const struct blueprint *b, int layer)
{
    return b->windows[layer] ? &b->windowed_rope : &b->full_rope;
}
