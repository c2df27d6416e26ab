/* Speculation: guessing the tokens that follow, so that one pass over the weights checks several.
 *
 * It decides only how far to guess, and from whom, by what passes and guesses have cost lately and
 * by how often guesses as sure as this one came true. Timing may steer that, since no guess can
 * change a reply. */
#pragma once

#include "engine/base/progress.h"
#include "engine/model/layer.h"

struct guess {
    int32_t token;    /* -1 for none */
    float confidence; /* from 0 to 1; it need only rise with the chance of being right */
};

struct guesser {
    /* What follows `tokens`, of which the first `known` are the session's and the rest guesses. One
     * that fails, or is told by `progress` to stop, has no guess. */
    struct guess (*guess)(struct guesser *g, const int32_t *tokens, int count, int known,
                          const struct progress *progress);
    void (*close)(struct guesser *g);
    /* Gets the last layer's output [count][width] of every step that the session takes, for
     * `tokens` from `position` on. May be NULL. */
    void (*hear)(struct guesser *g, const int32_t *tokens, int position, int count,
                 const float *residual);
};

struct speculation;

/* It always looks guesses up in the earlier text. It takes over `model`, which may be NULL, and
 * closes it on failure too. NULL on failure. */
struct speculation *speculation_open(struct guesser *model, struct error *err);
void speculation_close(struct speculation *s);
/* For tests: from now on it tries this many guesses whenever it has them, whatever they cost. */
void speculation_force(struct speculation *s, int guesses);

/* For the session; all four accept NULL. The guesser that has a `hear`, or NULL. */
struct guesser *speculation_listener(const struct speculation *s);
/* Tells of each token that is decoded. */
void speculation_hear(struct speculation *s, int position, int32_t token);
/* Writes up to `most` guesses after the `count` tokens, and returns how many to try. */
int speculation_guess(struct speculation *s, int32_t *tokens, int count, int most,
                      const struct progress *progress);
void speculation_time_pass(struct speculation *s, int tokens, double seconds);
