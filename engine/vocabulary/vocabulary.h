/* The hot and cold vocabulary: a cheap sketch of the output head, and the rule for using it.
 *
 * The sketch estimates every token's logit. Frequent tokens, those already in the sequence, and
 * those whose estimated probability is above a cutoff then get their exact logits instead. */
#pragma once

#include "engine/model/archive.h"
#include "engine/model/model.h"

#define VOCABULARY_KIND "vocabulary 1"
enum { VOCABULARY_RUNGS = 7, VOCABULARY_MAX_RANK = 768 };

/* What one cutoff gave on held-back text, as means over its tokens. */
struct vocabulary_rung {
    double cutoff;     /* a probability */
    double kl;         /* from the exact head */
    double exact_rows; /* that were read of it */
};

struct vocabulary {
    /* estimates = score . (project . input), each with its bias. `project` has one row more than
     * the rank, whose result is added to every estimate. */
    struct linear project, score;
    const int32_t *frequent; /* rising */
    int frequent_count;
    struct vocabulary_rung level; /* in use */

    const struct vocabulary_rung *rungs; /* [VOCABULARY_RUNGS], by rising cutoff */
    struct archive archive;
};

/* A small head is read whole. */
bool vocabulary_is_wanted(const struct shape *shape);

/* `v` needs vocabulary_close() whatever happens. */
bool vocabulary_open(struct vocabulary *v, const char *path, const struct shape *shape,
                     struct error *err);
/* Accepts {0}. */
void vocabulary_close(struct vocabulary *v);

/* The level that a whole KL `budget` affords. Its `kl`, which has a margin for other text, is what
 * the rest must do without. All is 0 where the exact head is the better buy, or `v` is {0}. */
struct vocabulary_rung vocabulary_level(const struct vocabulary *v, const struct model *model,
                                        double budget);
/* The bytes that a token reads, of the sketch and the head, with this many exact rows. */
double vocabulary_bytes(const struct vocabulary *v, const struct model *model, double exact_rows);

/* Adds the projection's last result to all `count` estimates. */
void vocabulary_shift(float *estimates, int count, float shift);

/* Lists, rising, the tokens that are likely by `logits` [count] and not yet marked in `exact`, and
 * returns how many. `list` has room for `count`. */
int vocabulary_list_likely(const float *logits, const bool *exact, int count, double cutoff,
                           int32_t *list);
