/* The inside of a source, for the code that lays out and writes packs. */
#pragma once

#include "engine/import/binding.h"
#include "engine/import/folder.h"
#include "engine/import/source.h"

/* Raise the number whenever the same source and settings would give other bytes. */
#define PACK_KIND "pack 3"

struct source {
    struct source_info info;
    struct location location;
    struct gguf *gguf;
    struct tensor_set tensors;
    struct blueprint blueprint;
    struct binding binding;
    float predictor_threshold;
    float *activation_counts; /* [layers][neurons], or NULL */
};

static inline const struct bound_part *source_part(const struct source *s, int layer,
                                                   enum part part)
{
    return &s->binding.layers[layer][part];
}
