/* The files of one precision lie in a folder of their own, and start with the source's fingerprint:
 *
 *   SOURCE.draft                     until there is a final pack
 *   SOURCE.profile                   renaming SOURCE.next-profile to this puts a new set in use
 *   SOURCE-PROFILE.pack              the final pack, named by the profile's identity
 *   SOURCE-PROFILE.vocabulary        the sketch of the output head
 *   SOURCE-PROFILE.KIND-predictors   for each kind of selector that was asked for
 *   SOURCE-PROFILE.KIND-levels
 *   SOURCE.work-*                    checkpoints */
#include "engine/prepare/steps.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/prepare/fitted.h"
#include "engine/prepare/profiler.h"
#include "engine/prepare/vocabulary_fit.h"

struct path {
    char text[PATH_MAX];
};

static struct path folder_of(const struct recipe *r)
{
    struct path folder;
    snprintf(folder.text, sizeof folder.text, "%s/%s", r->folder,
             source_precision_name(r->source, r->precision));
    return folder;
}

/* `profile` is NULL for a file that does not depend on one. */
static struct path path_of(const struct recipe *r, const struct profile *profile, const char *name)
{
    struct path path = folder_of(r);
    size_t size = strlen(path.text);
    snprintf(path.text + size, sizeof path.text - size, "/%.12s%s%.12s.%s",
             source_info(r->source)->fingerprint, profile ? "-" : "",
             profile ? profile->archive.identity : "", name);
    return path;
}

/* The same for a file that depends on the kind of selector. */
static struct path kind_path(const struct recipe *r, const struct profile *profile,
                             const char *prefix, const char *suffix)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s%s", prefix,
             r->selector == SELECTOR_DENSE ? "best" : selector_name(r->selector), suffix);
    return path_of(r, profile, name);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Removes the files whose paths start with `start`, but for `profile` and what was made from it. */
static void remove_files(const struct recipe *r, const char *start, const struct profile *profile)
{
    struct path folder = folder_of(r);
    DIR *listing = opendir(folder.text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = string_format("%s/%s", folder.text, entry->d_name);
        if (path && starts_with(path, start) &&
            !(profile && (starts_with(path, path_of(r, profile, "").text) ||
                          strcmp(path, path_of(r, NULL, "profile").text) == 0)))
            unlink(path);
        free(path);
    }
    if (listing)
        closedir(listing);
}

/* Removes what was made from an earlier version of the source. */
static void remove_stale_files(const struct recipe *r)
{
    DIR *listing = opendir(folder_of(r).text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (strncmp(entry->d_name, source_info(r->source)->fingerprint, 12) != 0)
            unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
}

static struct profile *open_profile(const struct recipe *r, const char *name, struct error *err)
{
    return profile_open(path_of(r, NULL, name).text, &source_info(r->source)->shape, err);
}

static bool open_rules(const struct recipe *r, struct preparation *p, struct error *err)
{
    rules_close(&p->rules);
    return rules_open(&p->rules, p->model, p->profile, r->selector,
                      kind_path(r, p->profile, "", "-predictors").text, err);
}

static bool open_shortlist(const struct recipe *r, struct preparation *p, struct error *err)
{
    const struct shape *shape = &p->model->shape;
    shortlist_close(&p->shortlist);
    return !shortlist_is_wanted(shape) ||
           shortlist_open(&p->shortlist, path_of(r, p->profile, "vocabulary").text, shape, err);
}

static enum prepared open_final(const struct recipe *r, struct model **model,
                                struct preparation **preparation)
{
    struct error ignored;
    struct preparation *p = calloc(1, sizeof *p);
    if (!p || !(p->profile = open_profile(r, "profile", &ignored)) ||
        !(*model = model_open(path_of(r, p->profile, "pack").text, &ignored))) {
        preparation_close(p);
        return PREPARED_NOTHING;
    }
    *preparation = p;
    p->model = *model;
    if (open_shortlist(r, p, &ignored) && open_rules(r, p, &ignored) &&
        kl_levels_open(&p->levels, &p->rules, kind_path(r, p->profile, "", "-levels").text,
                       &ignored))
        p->selectors = calloc(p->model->shape.layers, sizeof *p->selectors);
    return p->selectors ? PREPARED_SELECTORS : PREPARED_PROFILE;
}

enum prepared prepare_open(const struct recipe *r, struct model **model,
                           struct preparation **preparation)
{
    struct error ignored;
    *model = NULL;
    *preparation = NULL;
    enum prepared found = open_final(r, model, preparation);
    if (found != PREPARED_NOTHING)
        return found;
    if ((*model = model_open(path_of(r, NULL, "draft").text, &ignored)))
        return PREPARED_DRAFT;
    return open_final(r, model, preparation); /* another process may just have replaced the draft */
}

/* What is open while the steps run. */
struct state {
    enum prepared reached;
    struct model *model;
    struct preparation *preparation;
};

static void state_close(struct state *s)
{
    preparation_close(s->preparation);
    model_close(s->model);
    *s = (struct state){0};
}

static void state_reopen(struct state *s, const struct recipe *r)
{
    state_close(s);
    s->reached = prepare_open(r, &s->model, &s->preparation);
}

static struct model *make_draft(const struct recipe *r, struct error *err)
{
    struct path path = path_of(r, NULL, "draft");
    struct pack_settings settings = {.precision = r->precision};
    remove_stale_files(r);
    struct model *draft = model_open(path.text, err);
    if (!draft && pack_write(r->source, &settings, path.text, r->pool, r->progress, err))
        draft = model_open(path.text, err);
    return draft;
}

static bool write_final_pack(const struct recipe *r, const struct profile *profile,
                             struct error *err)
{
    struct pack_layer *layers = calloc(profile->layer_count, sizeof *layers);
    if (!layers)
        return fail_memory(err);
    for (int l = 0; l < profile->layer_count; l++)
        layers[l] = profile->layers[l].pack;
    struct pack_settings settings = {r->precision, layers, profile->head_importance};
    bool ok = pack_write(r->source, &settings, path_of(r, profile, "pack").text, r->pool,
                         r->progress, err);
    free(layers);
    return ok;
}

/* A profile on disk that will do: one of the corpus, or any if `wanted` is NULL. */
static struct profile *find_profile(const struct recipe *r, const struct corpus *wanted)
{
    static const char *const names[] = {"profile", "next-profile"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct error ignored;
        struct profile *p = open_profile(r, names[i], &ignored);
        if (p && (!wanted || strcmp(p->corpus_identity, wanted->identity) == 0))
            return p;
        profile_close(p);
    }
    return NULL;
}

/* It always watches a draft, so that it does not depend on any earlier profile. */
static struct profile *make_profile(const struct recipe *r, struct error *err)
{
    struct model *draft = make_draft(r, err);
    bool ok = draft && profiler_run(r, draft, path_of(r, NULL, "work-profile").text,
                                    path_of(r, NULL, "next-profile").text, err);
    model_close(draft);
    return ok ? open_profile(r, "next-profile", err) : NULL;
}

static bool make_final_pack(const struct recipe *r, const struct corpus *wanted, bool replacing,
                            struct error *err)
{
    struct profile *profile = find_profile(r, wanted);
    if (!profile)
        profile = make_profile(r, err);
    if (replacing) /* the earlier final pack serves meanwhile */
        unlink(path_of(r, NULL, "draft").text);
    bool ok = profile && write_final_pack(r, profile, err);
    if (ok && rename(profile->archive.path, path_of(r, NULL, "profile").text) != 0)
        ok = fail_errno(err, "cannot rename %s", profile->archive.path);
    if (ok)
        remove_files(r, "", profile);
    profile_close(profile);
    return ok;
}

static bool make_selectors(const struct recipe *r, struct preparation *p, struct error *err)
{
    if (!open_shortlist(r, p, err) &&
        !shortlist_fit(p->model, &p->profile->head_inputs, pool_threads(r->pool),
                       path_of(r, p->profile, "vocabulary").text, r->progress, err))
        return false;
    struct path work = kind_path(r, NULL, "work-", "");
    bool usable = open_rules(r, p, err);
    if (predictors_wanted(&p->model->shape, r->selector) &&
        !(usable &&
          json_member_is(p->rules.predictors.metadata, "corpus_identity", r->corpus->identity))) {
        usable = predictors_fit(r, p->model, p->profile, work.text,
                                kind_path(r, p->profile, "", "-predictors").text, err) &&
                 open_rules(r, p, err);
    }
    if (usable)
        remove_files(r, work.text, NULL);
    return usable &&
           kl_levels_measure(r, &p->rules, kind_path(r, p->profile, "", "-levels").text, err);
}

/* Finds out, before anything is written, whether the corpus can give the samples. */
static bool check_corpus(const struct recipe *r, struct error *err)
{
    struct sample fitting = {0}, held_back = {0};
    const struct corpus *c = r->corpus;
    bool ok = sample_open(&fitting, c, &c->fitting, r->tokenizer, 1, 2, err) &&
              sample_open(&held_back, c, &c->held_back, r->tokenizer, 1, 2, err);
    sample_close(&fitting);
    sample_close(&held_back);
    return ok;
}

/* `r` has a corpus; `wanted` is that too, or NULL if it is only the default. */
static bool run_steps(const struct recipe *r, const struct corpus *wanted, enum prepared goal,
                      struct state *s, struct error *err)
{
    if (wanted && !check_corpus(r, err))
        return false;
    if (!s->preparation ||
        (wanted && strcmp(s->preparation->profile->corpus_identity, wanted->identity) != 0)) {
        bool replacing = s->preparation != NULL;
        state_close(s);
        if (!make_final_pack(r, wanted, replacing, err))
            return false;
        state_reopen(s, r);
        if (!s->preparation)
            return fail(err, "what was written in %s cannot be read back; check the disk",
                        folder_of(r).text);
    }
    bool fitted =
        s->reached == PREPARED_SELECTORS &&
        (!wanted || strcmp(s->preparation->levels.corpus_identity, wanted->identity) == 0);
    return goal < PREPARED_SELECTORS || fitted || make_selectors(r, s->preparation, err);
}

bool prepare_run(const struct recipe *r, enum prepared goal, struct error *err)
{
    if (!prepare_check_selector(&source_info(r->source)->shape, r->selector, err))
        return false;
    struct state s = {0};
    struct corpus bundled = {0};
    state_reopen(&s, r);
    bool done = s.reached >= goal && (goal <= PREPARED_DRAFT || !r->corpus);
    bool ok = done || folder_create(folder_of(r).text, err);
    if (ok && !done && goal == PREPARED_DRAFT) {
        ok = (s.model = make_draft(r, err)) != NULL;
    } else if (ok && !done) {
        struct recipe complete = *r;
        complete.corpus = r->corpus ? r->corpus : &bundled;
        ok = corpus_bundled(&bundled, err) && run_steps(&complete, r->corpus, goal, &s, err);
    }
    corpus_close(&bundled);
    state_close(&s);
    return ok;
}

bool prepare_check_selector(const struct shape *shape, enum selector_kind selector,
                            struct error *err)
{
    if (selector == SELECTOR_GATE && !shape->gated)
        return fail_usage(err, "this model's layers have no gate; use --selector predictor or up");
    return true;
}

uint64_t prepare_peak_bytes(const struct recipe *r, enum prepared goal)
{
    enum { CHECKPOINT_TOKENS = 2 * 4096, BYTES_PER_NEURON = 2 * 16 };
    const struct shape *shape = &source_info(r->source)->shape;
    uint64_t pack = pack_bytes(r->source, r->precision);
    if (goal <= PREPARED_DRAFT)
        return goal == PREPARED_DRAFT ? pack : 0;
    return 2 * pack + (uint64_t)CHECKPOINT_TOKENS * shape->width * sizeof(float) +
           (uint64_t)BYTES_PER_NEURON * shape->layers * shape->neurons;
}
