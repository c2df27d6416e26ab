/* What fires on a text of the user's, and what each budget costs on it. */
#pragma once

#include "app/model/trace.h"

enum {
    SURVEY_CHUNK_TOKENS = 256,
    SURVEY_CHUNKS = 8, /* unless more or fewer are asked for */
    SURVEY_BUDGETS = 3,
};

struct budget_cost {
    double budget;
    double kl, kl_p99;     /* from the same weights with nothing skipped */
    struct tally *tallies; /* [layers] */
};

/* Starts as {0} but for its name, and needs survey_free() whatever happens. */
struct survey {
    const char *name;
    int tokens;        /* that were counted */
    uint32_t *firings; /* [layers][extremes.units], in stored order */
    uint8_t *hot;      /* likewise: 1 for the fewest units that give 80% of a layer's firings */
    struct budget_cost costs[SURVEY_BUDGETS];
    int cost_count;
};

struct survey_terms {
    struct runtime *runtime; /* with room for a chunk */
    int chunks;
    double budgets[SURVEY_BUDGETS];
    int budget_count;
    struct trace *trace; /* or NULL */
};

/* Reads the first chunks of `text`. As a reply follows a prompt, budgets apply to second halves. */
bool survey_text(struct survey *s, const struct survey_terms *terms, const char *text,
                 struct error *err);
/* The firings and hot units of the model's profile, in the same form. */
bool survey_profile(struct survey *s, const struct loaded_model *m, struct error *err);
void survey_free(struct survey *s);

/* Shares of a layer's units; NAN if it has none. */
double survey_firing(const struct survey *s, const struct model *m, int layer);
double survey_hot_share(const struct survey *s, const struct model *m, int layer);
/* Of the units that are hot in either, the share that is hot in both. */
double survey_overlap(const struct survey *a, const struct survey *b, const struct model *m,
                      int layer);
