/* Holds the GPU to the CPU. Each comparison fails with a message that names what differs. */
#pragma once

#include "tests/gpu/cases.h"

struct comparison {
    struct gpu *gpu;
    struct subject *subject; /* already placed */
    double worst;            /* the largest difference so far, as a share of what it may be */
    struct error err;
};

/* The length of the difference over the length of `want` must be within `tolerance`. */
bool compare_values(struct comparison *c, const char *what, const float *got, const float *want,
                    size_t count, double tolerance);
/* What the subject's weights and cache allow, in a stage that reads the same input. */
double compare_tolerance(const struct subject *s);

/* Every stage of every layer, each on the same input: two batches, and two decoding steps. */
bool compare_stages(struct comparison *c);

/* A session reads a prompt, decodes and scores: on the CPU alone, and as the subject is placed.
 * Choices are compared by stage; here they are made so that rounding cannot tip one. */
bool compare_passes(struct comparison *c);

/* The same passes, several times as placed, give the same bits. `between` may be NULL. */
bool compare_repeats(struct comparison *c, int times, void (*between)(void));

/* As placed, decoding steps of several tokens give the bits of one token at a time, also after
 * tokens that were tried and not accepted. */
bool compare_steps(struct comparison *c);

/* Layer by layer under an observer, as preparation runs: taps, residuals, marks and cosines. */
bool compare_observations(struct comparison *c);
