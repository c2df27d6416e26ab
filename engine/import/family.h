/* The families of models that Hearth runs, as rows of a table. */
#pragma once

#include "engine/import/naming.h"

/* Which layers have a sliding window, when the config does not list them. */
enum windows {
    WINDOWS_NEVER,
    WINDOWS_EVERYWHERE,
    WINDOWS_ON_REQUEST, /* if use_sliding_window, from layer max_window_layers on */
    WINDOWS_MOSTLY,     /* all but every sixth, and with a rotary base of their own */
};

enum trait {
    TIED_HEAD = 1 << 0, /* unless the config says otherwise */
    QKV_BIASES = 1 << 1,
    ALL_BIASES = 1 << 2, /* unless the config says otherwise */
    HEAD_NORMS = 1 << 3,
    POST_NORMS = 1 << 4,
    NORMS_PLUS_ONE = 1 << 5, /* norms multiply by 1 + weight; GGUF stores the sum */
    SCALED_EMBEDDING = 1 << 6,
    LEARNED_POSITIONS = 1 << 7,
    HALF_ROTARY = 1 << 8,
    FUSED_GATE = 1 << 9,    /* one tensor holds gate and up */
    FOURFOLD_FFN = 1 << 10, /* unless the config gives its size */
    MULTI_QUERY = 1 << 11,  /* Falcon's switches decide the number of key heads */
    GGUF_PAIRS = 1 << 12,   /* GGUF reorders q and k so that rotary partners are neighbours */
};

struct family {
    const char *name;
    const char *model_types[3]; /* in config.json */
    const char *architecture;   /* in GGUF */
    const struct naming *naming;
    unsigned traits;
    /* What a config need not state, as transformers has it. Zeros must be stated or derived. */
    struct shape defaults;
    double rotary_base; /* 0 for 10,000 */
    enum windows windows;
    int window;
    int position_offset; /* rows of learned positions before the first one used */
};

/* Each is NULL, with `err` naming what is known, if there is no such family. */
const struct family *family_of_model_type(const char *model_type, const char *path,
                                          struct error *err);
const struct family *family_of_architecture(const char *architecture, bool has_experts,
                                            const char *path, struct error *err);
