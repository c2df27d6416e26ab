/* What each kind of file calls a model's tensors. */
#pragma once

#include "engine/formats/tensor.h"
#include "engine/model/parts.h"

/* Beyond the parts themselves: tensors that hold several parts, or hold one differently. The name
 * of a part of the experts is that of one expert's tensor, with %d for its number. In that
 * of a part outside the layers, %d is the layer that is searched. */
enum role {
    ROLE_NONE = PART_COUNT, /* no tensor: its values are zeros */
    ROLE_QKV,
    ROLE_GATE_AND_UP,
    ROLE_DOWN_BY_NEURON,
    ROLE_ONLY_NORM, /* of a layer that has one */
    ROLE_RECURRENT_INPUT_AND_GATE,
    ROLE_STRENGTH_AND_RATE,
    ROLE_OUTPUT_SCALE,
    ROLE_STACKED_GATE, /* and up, and down: all experts in one tensor */
    ROLE_STACKED_UP,
    ROLE_STACKED_DOWN,
    ROLE_STACKED_GATE_AND_UP, /* each expert's gate rows, then its up rows */
    ROLE_COUNT,
};

enum { NAMING_MAX_PREFIXES = 5, NAMING_MAX_SPELLINGS = 2 };

/* A tensor is PREFIX NAME or PREFIX LAYER N . NAME, in any listed spelling, and then ".weight" or
 * nothing. Its bias ends in ".bias" or "_bias". */
struct naming {
    const struct naming *base;                 /* has what is not given here; may be NULL */
    const char *prefixes[NAMING_MAX_PREFIXES]; /* besides none at all */
    const char *layer;                         /* given if the prefixes are */
    const char *names[ROLE_COUNT][NAMING_MAX_SPELLINGS];
};

extern const struct naming llama_naming, gguf_naming;

/* Where to look for one layer's tensors. */
struct search {
    const struct naming *naming;
    const struct tensor_set *tensors; /* may be NULL, and then nothing is found */
    int layer;                        /* as the file numbers it */
};

/* A matrix in MXFP4 is two tensors, "_blocks" and "_scales". */
enum ending { ENDING_WEIGHT, ENDING_BIAS, ENDING_BLOCKS, ENDING_SCALES };

struct tensor_name {
    char text[192];
};

const struct tensor *search_find(const struct search *s, int role, int expert, enum ending ending);
bool search_has(const struct search *s, int role);
/* The usual name of a tensor, for saying that it is missing. */
struct tensor_name search_usual_name(const struct search *s, int role, int expert,
                                     enum ending ending);

/* Whether a tensor may be left unused without changing the model's text. */
bool naming_is_stray(const char *name);
