#include "app/model/guessing.h"

#include <stdlib.h>

#include "data/catalog.h"
#include "engine/base/numbers.h"
#include "engine/model/parts.h"

/* A guess must cost well under a pass: a sibling reads at most one part in so many of its bytes. */
enum { SIBLING_PARTS = 6 };

/* Markers may differ, as between a base model and its tuned form: a guess is only ever wrong. */
static bool share_vocabulary(const struct tokenizer *a, const struct tokenizer *b)
{
    int count = MIN(tokenizer_size(a), tokenizer_size(b)), same = 0;
    for (int32_t token = 0; token < count; token++) {
        size_t sizes[2];
        const char *first = tokenizer_bytes(a, token, &sizes[0]);
        const char *second = tokenizer_bytes(b, token, &sizes[1]);
        same += sizes[0] == sizes[1] && (!sizes[0] || memcmp(first, second, sizes[0]) == 0);
    }
    return same >= 0.99 * MAX(tokenizer_size(a), tokenizer_size(b));
}

static double bytes_per_token(const struct model *m)
{
    double bytes = (double)matrix_bytes(&m->head.matrix);
    for (const struct layer *l = m->layers; l < m->layers + m->shape.layers; l++)
        bytes += (double)layer_fixed_bytes(l) + layer_read_bytes(l, 1, 1, 1);
    return bytes;
}

/* The size of a model on this computer as a guesser, if it is at most `most` and suits; else 0. */
static uint64_t sibling_bytes(const struct loaded_model *large, const char *name, uint64_t most)
{
    struct error ignored;
    struct stored_model stored = {0};
    struct source *source = store_find(name, STORE_WEIGHTS, &stored, &ignored) && stored.source
                                ? source_open(stored.source, &ignored)
                                : NULL;
    uint64_t bytes = source ? pack_bytes(source, PRECISION_Q4, FORM_MATRICES) : 0;
    for (int i = 0; source && i < source_info(source)->shape.layers; i++)
        bytes = source_info(source)->layers[i].mixer.recurrence.heads ? 0 : bytes;
    struct tokenizer *tokenizer =
        bytes && bytes <= most ? tokenizer_open(source_info(source)->path, &ignored) : NULL;
    bool suits = tokenizer && share_vocabulary(tokenizer, large->tokenizer);
    tokenizer_close(tokenizer);
    source_close(source);
    stored_model_free(&stored);
    return suits ? bytes : 0;
}

/* The name of the smallest, for the caller to free; or NULL. */
static char *find_sibling(const struct guessing_terms *t)
{
    enum { MOST_SHRINKAGE = 8 }; /* from a source in f32 to four bits */
    uint64_t most = (uint64_t)(bytes_per_token(t->model->model) * t->cpu_share / SIBLING_PARTS);
    struct catalog catalog = {0};
    const char *best = NULL;
    catalog_list(&catalog, &(struct error){0});
    for (const struct catalog_entry *e = catalog.items; e && e < catalog.items + catalog.count;
         e++) {
        uint64_t bytes = e->complete && e->source_bytes / MOST_SHRINKAGE <= most
                             ? sibling_bytes(t->model, e->name, most)
                             : 0;
        best = bytes ? e->name : best;
        most = bytes ? bytes - 1 : most;
    }
    char *name = best ? strdup(best) : NULL;
    catalog_free(&catalog);
    return name;
}

static struct guesser *open_small_model(struct guessing *g, const struct guessing_terms *t,
                                        const char *name, struct error *err)
{
    struct settings settings;
    settings_init(&settings);
    settings.model = name;
    settings.weights = "q4";
    settings.sparsity = 0;
    settings.threads = t->settings->threads;
    settings.gpu = GPU_OFF;
    if (!(g->small = loader_open(&settings, NEED_WEIGHTS, t->listener, err)))
        return NULL;
    if (!share_vocabulary(g->small->tokenizer, t->model->tokenizer)) {
        fail(err, "%s cannot guess for %s: their vocabularies differ; choose one of its own family",
             g->small->title, t->model->title);
        return NULL;
    }
    snprintf(g->name, sizeof g->name, "%s", g->small->title);
    g->ram_bytes = small_model_bytes(g->small->model, pool_threads(t->model->pool));
    return small_model_open(g->small->model, t->model->model->shape.vocabulary, t->model->pool,
                            err);
}

static struct guesser *open_multi_token(struct guessing *g, const struct guessing_terms *t,
                                        struct error *err)
{
    const struct model *model = t->model->model;
    if (!model->multi_token.join.matrix.data) {
        fail(err, "%s has no multi-token layer; try --speculate auto", t->model->title);
        return NULL;
    }
    snprintf(g->name, sizeof g->name, "mtp");
    g->ram_bytes = multi_token_bytes(model, t->context, pool_threads(t->model->pool));
    return multi_token_open(model, t->context, t->model->pool, err);
}

static struct guesser *open_best(struct guessing *g, const struct guessing_terms *t)
{
    struct error cause;
    struct guesser *own = open_multi_token(g, t, &cause);
    if (own)
        return own;
    guessing_close(g);
    char *name = find_sibling(t);
    struct guesser *guesser = name ? open_small_model(g, t, name, &cause) : NULL;
    if (name && !guesser) {
        listener_notice(t->listener, "Going on without guesses from %s: %s", name, cause.message);
        guessing_close(g);
    }
    free(name);
    return guesser;
}

bool guessing_open(struct guessing *g, const struct guessing_terms *t, struct error *err)
{
    *g = (struct guessing){0};
    struct guesser *guesser = NULL;
    if (strcmp(t->asked, "off") == 0)
        return true;
    if (strcmp(t->asked, "auto") == 0) {
        guesser = open_best(g, t);
    } else if (strcmp(t->asked, "lookup") != 0) {
        guesser = strcmp(t->asked, "mtp") == 0 ? open_multi_token(g, t, err)
                                               : open_small_model(g, t, t->asked, err);
        if (!guesser)
            return false;
    }
    if (!guesser)
        snprintf(g->name, sizeof g->name, "lookup");
    return (g->speculation = speculation_open(guesser, err));
}

void guessing_close(struct guessing *g)
{
    speculation_close(g->speculation);
    loader_close(g->small);
    *g = (struct guessing){0};
}
