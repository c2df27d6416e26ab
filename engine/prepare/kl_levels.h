/* KL levels tie levels of sparsity to the KL divergence that they cost.
 *
 * There are three measured levels, the rungs, aimed at 0.004, 0.02 and 0.1 and run on held-back
 * text. A height names a level: 0 is the lowest rung, 2 the highest, and any number between or
 * beyond will do. */
#pragma once

#include "engine/prepare/rules.h"

enum { KL_LEVELS_RUNGS = 3, KL_LEVELS_BANDS = 5 };

struct kl_levels_summary {
    double margin; /* the share of a budget that these figures may reach */
    double middle_level;
    /* The layers are cut into bands by depth. A band whose errors cost more KL has a lower level.
     */
    double band_factors[KL_LEVELS_BANDS];
    double kl[KL_LEVELS_RUNGS], kl_p99[KL_LEVELS_RUNGS];
    int64_t tokens; /* scored on each rung */
};

struct kl_levels {
    const struct kl_levels_summary *summary;
    const struct layer_forecast *layers; /* [rung][layers] */
    const uint16_t *chosen;              /* [rung][layers][extremes.units]: by how many tokens */
    const char *corpus_identity;
    struct archive archive;
};

/* Measures the rungs, in a fixed number of passes, and writes the file atomically. */
bool kl_levels_measure(const struct recipe *r, const struct rules *rules, const char *path,
                       struct error *err);

/* Refuses levels that were measured under other rules. It needs kl_levels_close() whatever happens.
 */
bool kl_levels_open(struct kl_levels *l, const struct rules *rules, const char *path,
                    struct error *err);
/* Accepts {0}. */
void kl_levels_close(struct kl_levels *l);

/* The greatest height that keeps within `budget`, with a margin for other text. It is -INFINITY,
 * at which nothing is left out, if no height does. */
double kl_levels_height(const struct kl_levels_summary *s, const struct rules *rules,
                        double budget);
/* Fills `selectors` [layers]. */
void kl_levels_apply(const struct kl_levels_summary *s, const struct rules *rules, double height,
                     struct selector *selectors);
/* A figure that grows as KL does, given on the rungs, at any height. */
double kl_levels_interpolate(const double values[KL_LEVELS_RUNGS], double height);
