/* A GGUF's metadata is put into the words of config.json, so that one reader serves both. */
#pragma once

#include "engine/import/blueprint.h"

struct translation {
    const struct gguf *gguf;
    const struct tensor_set *tensors;
    const struct family *family;
    json_t *config, *rope; /* the latter becomes the config's rope_scaling */
    bool out_of_memory;
};

/* Takes over `value`. */
void translation_set(struct translation *t, json_t *object, const char *key, json_t *value);
void translation_set_number(struct translation *t, json_t *object, const char *key, double number);
/* Sets a key of the config that the file did not. */
void translation_set_default(struct translation *t, const char *key, double number);

/* 0 if it is absent. */
static inline double number_in(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

/* For a key that holds one number, or a list with a number for each layer. */
static inline double number_for_layer(const json_t *object, const char *key, int layer)
{
    const json_t *value = json_object_get(object, key);
    return json_number_value(json_is_array(value) ? json_array_get(value, layer) : value);
}
