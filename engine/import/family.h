/* The families of models that Hearth runs. Each says only how it differs from a Llama: in its
 * row, or in its own hooks. They are in families/. */
#pragma once

#include "engine/import/config.h"
#include "engine/import/naming.h"

struct address;
struct blueprint;
struct translation;

#define PART_BIT(part) ((uint64_t)1 << (part))
#define HAS(part) PART_BIT(PART_##part)
_Static_assert(PART_COUNT <= 64, "a set of parts is one word");

struct family {
    const char *name;
    const char *model_types[4];   /* in config.json */
    const char *architectures[2]; /* in GGUF */
    /* A key that would otherwise be refused is taken as implemented if it has a preset. */
    const struct preset *presets;
    const struct naming *naming, *gguf_naming; /* NULL for Llama's */
    const struct naming *multi_token_naming;   /* in a folder; NULL if Hearth runs no such layer */
    enum norm_kind norm;
    enum activation activation; /* unless the config names one */
    bool ungated;
    uint64_t parts; /* those beyond the required, in each layer that can have them */

    /* Each hook may be NULL, and follows what is done for every family. */
    void (*translate)(struct translation *t);                /* a GGUF's keys, into a config's */
    void (*describe)(struct blueprint *b, struct config *c); /* the layers, from the config */
    void (*locate)(struct address *a);                       /* a part, among the tensors */
};

/* Each list ends in a row with no name. */
extern const struct family llama_families[], qwen_families[], qwen_hybrid_families[],
    gemma_families[], granite_families[], nemotron_families[], gpt_oss_families[], early_families[];

/* The object that describes the text model: the config itself, unless the model also sees. */
const json_t *family_text_config(const json_t *config);

/* Each is NULL, with `err` naming what is known, if there is no such family. */
const struct family *family_of_config(const json_t *config, const char *path, struct error *err);
const struct family *family_of_architecture(const char *architecture, bool has_experts,
                                            const char *path, struct error *err);

bool family_may_have_experts(const struct family *f);
