/* Choosing the next token from logits. */
#pragma once

#include <stdint.h>

#include "engine/base/error.h"

struct sampling {
    float temperature;    /* 0 takes the likeliest token */
    int top_k;            /* 0 for no limit */
    float top_p;          /* 1 for no limit */
    float min_p;          /* 0 for no limit */
    float repeat_penalty; /* 1 for none; applies to the last SAMPLER_PENALTY_WINDOW tokens */
    uint64_t seed;
};

enum { SAMPLER_PENALTY_WINDOW = 64 };

struct sampler;

/* Only ids below `vocabulary` are ever picked. NULL on failure. */
struct sampler *sampler_open(const struct sampling *sampling, int vocabulary, struct error *err);
void sampler_close(struct sampler *s);
/* Applies the penalty, temperature, top-k, top-p and min-p, in that order. `history` is the
 * sequence so far. */
int32_t sampler_pick(struct sampler *s, const float *logits, const int32_t *history, int count);
