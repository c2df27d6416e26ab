/* Finding a model's files: from a path to the model, and from a folder to its weights. */
#pragma once

#include "engine/formats/tensor.h"

/* Exactly one of `gguf` and `config` is set. All are for the caller to free. */
struct location {
    char *folder;
    char *gguf, *config;
};

/* Takes what source_open takes; with `any_config`, also a config under any name. */
bool location_find(struct location *l, const char *path, bool any_config, struct error *err);
void location_free(struct location *l);

/* Adds the folder's weights to `set`, and names their format. With none there, it sets `format`
 * to NULL and succeeds. */
bool folder_read_tensors(const char *folder, struct tensor_set *set, const char **format,
                         struct error *err);

/* PowerInfer's firing counts, [layers][neurons], from beside its model, for the caller to free.
 * With none there, it sets `counts` to NULL and succeeds. */
bool folder_read_activations(const char *folder, int layers, int neurons, float **counts,
                             struct error *err);
