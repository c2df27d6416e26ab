/* Typed reading of a model's config. Each getter takes the spellings of one key. A key that is
 * absent or null gives its preset, or else the fallback. The first wrong value sets `err` and
 * `failed`, so a reader checks once, at the end. */
#pragma once

#include "engine/base/json.h"

#define KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* What a config need not state, as transformers has it. A flag is 0 or 1. */
struct preset {
    const char *key; /* NULL ends a list */
    double value;
};

#define PRESETS(...) ((const struct preset[]){__VA_ARGS__, {0}})

struct config {
    const json_t *object; /* may be NULL */
    struct config *outer; /* asked for what `object` lacks, and told of failures; may be NULL */
    const struct preset *presets;
    const char *path;
    struct error *err;
    bool failed;
};

/* A config for an object within `outer`. */
struct config config_within(struct config *outer, const json_t *object);

/* NULL if no spelling has one. */
const struct preset *preset_find(const struct preset *presets, const char *const *keys);

const json_t *config_find(const struct config *c, const char *const *keys);
int config_count(struct config *c, const char *const *keys, int fallback);
/* The same, but 0 is wrong too, be it the value or the fallback. */
int config_required(struct config *c, const char *const *keys, int fallback);
double config_number(struct config *c, const char *const *keys, double fallback);
bool config_flag(struct config *c, const char *const *keys, bool fallback);
const char *config_text(struct config *c, const char *const *keys, const char *fallback);

/* Fails because the key should hold what `expected` says: "a whole number". */
void config_reject(struct config *c, const char *key, const char *expected);
/* Fails because Hearth does not implement this value of the key. */
void config_refuse(struct config *c, const char *key, const json_t *value);
/* Refuses the key unless it is absent or says `expected`. */
void config_insist(struct config *c, const char *const *keys, int expected);
void config_insist_on_silu(struct config *c, const char *key);
