/* Where among a file's tensors one part of a model should be. */
#pragma once

#include "engine/import/blueprint.h"
#include "engine/import/view.h"

/* What is done to a norm's or a vector's stored values, in this order. */
struct adjustment {
    bool is_logarithm; /* x becomes -exp(x) */
    float addend, factor;
};

struct address {
    /* What is looked for. */
    const struct blueprint *blueprint;
    const struct layer *layer;
    struct search search;
    enum part part;

    /* Where it is. Each expert's place is alike, in its own tensor or its plane of a stack. */
    int role;
    int stored_rows;  /* of the tensor or the plane, which may hold other parts too */
    struct view view; /* its size, and the order of its rows */
    bool is_mxfp4;    /* a stack of "_blocks", with its "_scales" beside it */
    struct adjustment adjustment;
};

/* As most files have it, and then as the family's hook says. Down is [width][neurons], and a
 * convolution [channels][taps]. */
struct address address_of(const struct blueprint *b, int layer, const struct search *search,
                          enum part part);

/* The rest is for families' hooks. */

/* In a tensor that has, for each of `groups`, its q rows and then its k and v rows. */
void address_within_qkv(struct address *a, int groups);
/* In a tensor of gate rows and then up rows. */
void address_within_gate_and_up(struct address *a, enum role role);
/* A GGUF reorders q and k so that rotary partners are neighbours. */
void address_paired(struct address *a);
/* A folder's norms mean 1 + w, and a GGUF has the sum. */
void address_norms_plus_one(struct address *a);
