/* From the log-probabilities of a data set's tokens to the figures that people quote. */
#pragma once

#include "app/evaluate/dataset.h"

/* `error` is the standard error, or NAN from a single sample. */
struct estimate {
    double value, error;
};

struct text_grade {
    struct estimate perplexity;
    double bits_per_byte;
};

/* `logprobs` is as in struct scores, here and below. */
struct text_grade grade_text(const struct dataset *dataset, const float *logprobs);

struct choice_grade {
    struct estimate accuracy;
    struct estimate normalized; /* with each choice's log-probability divided by its bytes */
};

struct choice_grade grade_choices(const struct dataset *dataset, const float *logprobs);

struct answer {
    double logprobs[MAX_CHOICES];
    int plain, normalized; /* the best choice by each measure; the first, among equals */
};

/* Moves `*logprobs` on to the next exercise's. */
struct answer grade_answer(const struct exercise *x, const float **logprobs);

struct divergence_grade {
    struct estimate mean;
    double percentile_99, largest;
};

/* Sorts `divergences`, of which there is at least one. */
struct divergence_grade grade_divergences(float *divergences, size_t count);
