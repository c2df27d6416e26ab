/* The hot and cold vocabulary: a cheap sketch of the output head, which makes a shortlist.
 *
 * The sketch estimates every token's logit. Frequent tokens, those already in the sequence, and
 * those whose estimated probability is above a cutoff then get their exact logits instead. */
#pragma once

#include "engine/model/model.h"
#include "engine/pack/archive.h"

#define SHORTLIST_KIND "vocabulary 1"
enum { SHORTLIST_RUNGS = 7, SHORTLIST_MAX_RANK = 768 };

/* What one cutoff gave on held-back text, as means over its tokens. */
struct shortlist_rung {
    double cutoff;     /* a probability */
    double kl;         /* from the exact head */
    double exact_rows; /* that were read of it */
};

struct shortlist {
    /* estimates = score . (project . input), each with its bias. `project` has one row more than
     * the rank, whose result is added to every estimate. */
    struct linear project, score;
    const int32_t *frequent; /* rising */
    int frequent_count;
    struct shortlist_rung level; /* in use */

    const struct shortlist_rung *rungs; /* [SHORTLIST_RUNGS], by rising cutoff */
    struct archive archive;
};

/* A small head is read whole. */
bool shortlist_is_wanted(const struct shape *shape);

/* `v` needs shortlist_close() whatever happens. */
bool shortlist_open(struct shortlist *v, const char *path, const struct shape *shape,
                    struct error *err);
/* Accepts {0}. */
void shortlist_close(struct shortlist *v);

/* The level that a whole KL `budget` affords. Its `kl`, which has a margin for other text, is what
 * the rest must do without. All is 0 where the exact head is the better buy, or `v` is {0}. */
struct shortlist_rung shortlist_level(const struct shortlist *v, const struct model *model,
                                      double budget);
/* The bytes that a token reads, of the sketch and the head, with this many exact rows. */
double shortlist_bytes(const struct shortlist *v, const struct model *model, double exact_rows);

/* Makes estimates of products with the score's rows. `shift` is the projection's last result. */
void shortlist_complete(float *restrict estimates, const float *restrict biases, float shift,
                        int count);

/* Lists, rising, the tokens that are likely by `logits` [count] and not yet marked in `exact`, and
 * returns how many. `list` has room for `count`. */
int shortlist_list_likely(const float *logits, const bool *exact, int count, double cutoff,
                          int32_t *list);
