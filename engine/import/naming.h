/* What each kind of file calls a model's tensors. */
#pragma once

#include "engine/model/parts.h"

/* Beyond the parts themselves: tensors that hold several parts, or hold one differently. */
enum role {
    ROLE_QKV = PART_COUNT,
    ROLE_GATE_AND_UP,
    ROLE_DOWN_BY_NEURON,
    ROLE_EXPERT_GATE, /* and up, and down; %d is the expert's number */
    ROLE_EXPERT_UP,
    ROLE_EXPERT_DOWN,
    ROLE_STACKED_GATE, /* and up, and down: all experts in one tensor */
    ROLE_STACKED_UP,
    ROLE_STACKED_DOWN,
    ROLE_STACKED_GATE_AND_UP, /* each expert's gate rows, then its up rows */
    ROLE_COUNT,
};

enum { NAMING_MAX_PREFIXES = 4, NAMING_MAX_SPELLINGS = 2 };

/* A tensor is PREFIX NAME .weight, or PREFIX LAYER N . NAME .weight, in any listed spelling. */
struct naming {
    const char *prefixes[NAMING_MAX_PREFIXES]; /* besides none at all */
    const char *layer;
    const char *names[ROLE_COUNT][NAMING_MAX_SPELLINGS];
    bool transposed;      /* a layer's matrices are [inputs][outputs] */
    bool bare_stacks;     /* the name of a stack of experts has no ".weight" */
    bool interleaved_qkv; /* each group of query heads is followed by its key and value head */
};

extern const struct naming llama_naming, gemma_naming, opt_naming, gpt2_naming, falcon_naming,
    gguf_naming;

/* Whether a tensor may be left unused without changing the model's text. */
bool naming_is_stray(const char *name);
