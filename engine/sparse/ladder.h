/* The ladder ties levels of sparsity to the KL divergence that they cost.
 *
 * Its rungs are three levels, aimed at 0.004, 0.02 and 0.1 and run on held-back text. A height
 * names a level: 0 is the lowest rung, 2 the highest, and any number between or beyond will do. */
#pragma once

#include "engine/sparse/rules.h"

enum { LADDER_RUNGS = 3, LADDER_BANDS = 5 };

struct ladder_summary {
    double margin; /* the share of a budget that these figures may reach */
    double middle_level;
    /* The layers are cut into bands by depth. A band whose errors cost more KL has a lower level.
     */
    double band_factors[LADDER_BANDS];
    double kl[LADDER_RUNGS], kl_p99[LADDER_RUNGS];
    int64_t tokens; /* scored on each rung */
};

struct ladder {
    const struct ladder_summary *summary;
    const struct layer_forecast *layers; /* [rung][layers] */
    const uint16_t *chosen; /* [rung][layers][neurons]: by how many tokens; NULL with experts */
    const char *corpus_identity;
    struct archive archive;
};

/* Measures the rungs, in a fixed number of passes, and writes the file atomically. */
bool ladder_measure(const struct recipe *r, const struct rules *rules, const char *path,
                    struct error *err);

/* Refuses a ladder that was measured under other rules. It needs ladder_close() whatever happens.
 */
bool ladder_open(struct ladder *l, const struct rules *rules, const char *path, struct error *err);
/* Accepts {0}. */
void ladder_close(struct ladder *l);

/* The greatest height that keeps within `budget`, with a margin for other text. It is -INFINITY,
 * at which nothing is left out, if no height does. */
double ladder_height(const struct ladder_summary *s, const struct rules *rules, double budget);
/* Fills `selectors` [layers]. */
void ladder_apply(const struct ladder_summary *s, const struct rules *rules, double height,
                  struct selector *selectors);
/* A figure that grows as KL does, given on the rungs, at any height. */
double ladder_interpolate(const double values[LADDER_RUNGS], double height);
