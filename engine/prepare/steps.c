/* The files of one precision lie in a folder of their own, and start with the source's fingerprint:
 *
 *   SOURCE.pack                      the only pack, where a profile cannot improve it
 *   SOURCE.draft                     otherwise, until there is a final pack
 *   SOURCE.records, .records-draft   the same for ReLU experts whose neurons are skipped
 *   SOURCE.profile                   renaming SOURCE.next-profile to this puts a new set in use
 *   SOURCE-PROFILE.pack              the final pack in matrices, named by the profile's identity
 *   SOURCE-PROFILE.records           the same in records
 *   SOURCE-PROFILE.KIND-predictors   for each kind of selector that was asked for
 *   SOURCE-PROFILE.KIND-levels
 *   SOURCE.work-*                    checkpoints */
#include "engine/prepare/steps.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "engine/prepare/fitted.h"
#include "engine/prepare/profiler.h"

/* Of a file that is packed as it is: the most that all which is cached for it may take. */
#define MOST_CACHED 1.03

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

enum model_kind prepare_model_kind(const struct source *source)
{
    const struct source_info *info = source_info(source);
    enum model_kind kind = MODEL_SMOOTH;
    for (const struct layer *l = info->layers; l < info->layers + info->shape.layers; l++) {
        if (l->experts.count)
            return layer_has_relu_experts(l) ? MODEL_RELU_MIXTURE : MODEL_MIXTURE;
        if (l->ffn.neurons && activation_is_sparse(l->ffn.activation))
            kind = MODEL_RELU;
    }
    return kind;
}

static bool skips_in_experts(const struct recipe *r)
{
    return r->skipping && prepare_model_kind(r->source) == MODEL_RELU_MIXTURE;
}

static enum ffn_form usual_form(const struct recipe *r)
{
    return prepare_model_kind(r->source) == MODEL_RELU || skips_in_experts(r) ? FORM_RECORDS
                                                                              : FORM_MATRICES;
}

bool prepare_replaces_draft(const struct recipe *r)
{
    return prepare_model_kind(r->source) == MODEL_RELU ||
           (!source_info(r->source)->quantized && r->precision != PRECISION_F16);
}

static struct path first_pack_path(const struct recipe *r)
{
    static const char *const names[2][2] = {{"pack", "draft"}, {"records", "records-draft"}};
    return path_of(r, NULL, names[skips_in_experts(r)][prepare_replaces_draft(r)]);
}

static struct path final_pack_path(const struct recipe *r, const struct profile *profile,
                                   enum ffn_form form)
{
    if (form == usual_form(r) && !prepare_replaces_draft(r))
        return first_pack_path(r);
    return path_of(r, profile, form == FORM_RECORDS ? "records" : "pack");
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Removes the files whose paths start with `start`, but for `profile` and what goes with it. */
static void remove_files(const struct recipe *r, const char *start, const struct profile *profile)
{
    struct path folder = folder_of(r);
    DIR *listing = opendir(folder.text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = string_format("%s/%s", folder.text, entry->d_name);
        if (path && starts_with(path, start) &&
            !(profile && (starts_with(path, path_of(r, profile, "").text) ||
                          strcmp(path, path_of(r, NULL, "profile").text) == 0 ||
                          strcmp(path, path_of(r, NULL, "records").text) == 0 ||
                          strcmp(path, path_of(r, NULL, "pack").text) == 0)))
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
    const struct source_info *info = source_info(r->source);
    return profile_open(path_of(r, NULL, name).text, &info->shape, info->layers, err);
}

static bool open_rules(const struct recipe *r, struct preparation *p, struct error *err)
{
    rules_close(&p->rules);
    return rules_open(&p->rules, p->model, p->profile, r->selector,
                      kind_path(r, p->profile, "", "-predictors").text, err);
}

/* What is open while the steps run. */
struct opened {
    enum prepared reached;
    struct model *model;
    struct preparation *preparation;
};

static void opened_close(struct opened *s)
{
    preparation_close(s->preparation);
    model_close(s->model);
    *s = (struct opened){0};
}

/* The profile, with the final pack of one form and any selectors for it; or {0}. */
static struct opened open_final(const struct recipe *r, enum ffn_form form)
{
    struct error ignored;
    struct preparation *p = calloc(1, sizeof *p);
    struct opened s = {PREPARED_PROFILE, NULL, p};
    if (!p || !(p->profile = open_profile(r, "profile", &ignored)) ||
        !(p->model = s.model = model_open(final_pack_path(r, p->profile, form).text, &ignored))) {
        opened_close(&s);
        return s;
    }
    if (form == FORM_RECORDS && open_rules(r, p, &ignored) &&
        kl_levels_open(&p->levels, &p->rules, kind_path(r, p->profile, "", "-levels").text,
                       &ignored) &&
        (p->selectors = calloc(p->model->shape.layers, sizeof *p->selectors)))
        s.reached = PREPARED_SELECTORS;
    return s;
}

static void reopen(struct opened *s, const struct recipe *r)
{
    opened_close(s);
    if (r->skipping && usual_form(r) != FORM_RECORDS) {
        if ((*s = open_final(r, FORM_RECORDS)).reached == PREPARED_SELECTORS)
            return;
        opened_close(s);
    }
    if ((*s = open_final(r, usual_form(r))).model)
        return;
    if ((s->model = model_open(first_pack_path(r).text, &(struct error){0})))
        s->reached = PREPARED_DRAFT;
    else
        *s = open_final(r, usual_form(r)); /* another process may just have replaced the draft */
}

enum prepared prepare_open(const struct recipe *r, struct model **model,
                           struct preparation **preparation)
{
    struct opened s = {0};
    reopen(&s, r);
    *model = s.model;
    *preparation = s.preparation;
    return s.reached;
}

static struct model *make_draft(const struct recipe *r, struct error *err)
{
    struct path path = first_pack_path(r);
    struct pack_settings settings = {.precision = r->precision, .form = usual_form(r)};
    remove_stale_files(r);
    struct model *draft = model_open(path.text, err);
    if (!draft && pack_write(r->source, &settings, path.text, r->pool, r->progress, err))
        draft = model_open(path.text, err);
    return draft;
}

/* It does nothing if a sound one is there. */
static bool write_final_pack(const struct recipe *r, const struct profile *profile,
                             enum ffn_form form, struct error *err)
{
    struct path path = final_pack_path(r, profile, form);
    struct model *found = model_open(path.text, err);
    model_close(found);
    if (found)
        return true;
    size_t units = 0;
    for (int l = 0; l < profile->layer_count; l++)
        units += profile->layers[l].units;
    struct pack_layer *layers = calloc(profile->layer_count + 1, sizeof *layers);
    int32_t *orders = calloc(units + 1, sizeof *orders), *order = orders;
    bool ok = (layers && orders) || fail_memory(err);
    for (int l = 0; ok && l < profile->layer_count; order += profile->layers[l++].units) {
        layers[l] = profile->layers[l].importance;
        if (form == FORM_RECORDS && !profile->keeps_order) {
            profile_order(&profile->layers[l], order);
            layers[l].order = order;
        }
    }
    struct pack_settings settings = {r->precision, form, layers, profile->head_importance};
    ok = ok && pack_write(r->source, &settings, path.text, r->pool, r->progress, err);
    free(layers);
    free(orders);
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

/* Beside a small file that is packed as it is there is none, and little work to lose. */
static bool has_room_for_checkpoints(const struct recipe *r)
{
    const struct source_info *info = source_info(r->source);
    uint64_t peak = pack_bytes(r->source, r->precision, usual_form(r)) + profiler_profile_bytes(r) +
                    profiler_checkpoint_bytes(r);
    return !info->quantized || prepare_replaces_draft(r) ||
           (double)peak <= MOST_CACHED * (double)info->bytes;
}

/* It always watches the first pack, so that it does not depend on any earlier profile. */
static struct profile *make_profile(const struct recipe *r, struct error *err)
{
    struct path work = path_of(r, NULL, "work-profile");
    struct model *draft = make_draft(r, err);
    bool ok = draft && profiler_run(r, draft, has_room_for_checkpoints(r) ? work.text : NULL,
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
    if (replacing && prepare_replaces_draft(r)) /* the earlier final pack serves meanwhile */
        unlink(first_pack_path(r).text);
    bool ok = profile && write_final_pack(r, profile, usual_form(r), err);
    if (ok && rename(profile->archive.path, path_of(r, NULL, "profile").text) != 0)
        ok = fail_errno(err, "cannot rename %s", profile->archive.path);
    if (ok)
        remove_files(r, "", profile);
    profile_close(profile);
    return ok;
}

static bool fit_selectors(const struct recipe *r, struct preparation *p, struct error *err)
{
    struct path work = kind_path(r, NULL, "work-", "");
    bool usable = open_rules(r, p, err);
    if (predictors_wanted(p->model, r->selector) &&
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

static bool fail_unreadable(const struct recipe *r, struct error *err)
{
    return fail(err, "what was written in %s cannot be read back; check the disk",
                folder_of(r).text);
}

static bool make_selectors(const struct recipe *r, struct opened *s, struct error *err)
{
    if (!write_final_pack(r, s->preparation->profile, FORM_RECORDS, err))
        return false;
    opened_close(s);
    *s = open_final(r, FORM_RECORDS);
    return s->preparation ? fit_selectors(r, s->preparation, err) : fail_unreadable(r, err);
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
                      struct opened *s, struct error *err)
{
    if (wanted && !check_corpus(r, err))
        return false;
    if (!s->preparation ||
        (wanted && strcmp(s->preparation->profile->corpus_identity, wanted->identity) != 0)) {
        bool replacing = s->preparation != NULL;
        opened_close(s);
        if (!make_final_pack(r, wanted, replacing, err))
            return false;
        reopen(s, r);
        if (!s->preparation)
            return fail_unreadable(r, err);
    }
    bool fitted =
        s->reached == PREPARED_SELECTORS &&
        (!wanted || strcmp(s->preparation->levels.corpus_identity, wanted->identity) == 0);
    return goal < PREPARED_SELECTORS || fitted || make_selectors(r, s, err);
}

bool prepare_run(const struct recipe *asked, enum prepared goal, struct error *err)
{
    if (!prepare_check_selector(asked, err))
        return false;
    if (prepare_model_kind(asked->source) == MODEL_MIXTURE)
        goal = MIN(goal, PREPARED_PROFILE);
    struct opened s = {0};
    struct corpus bundled = {0};
    struct recipe r = *asked;
    r.skipping = goal == PREPARED_SELECTORS || skips_in_experts(asked);
    r.corpus = asked->corpus ? asked->corpus : &bundled;
    reopen(&s, &r);
    bool done = s.reached >= goal && (goal <= PREPARED_DRAFT || !asked->corpus);
    bool ok = done || folder_create(folder_of(&r).text, err);
    if (ok && !done && goal == PREPARED_DRAFT)
        ok = (s.model = make_draft(&r, err)) != NULL;
    else if (ok && !done)
        ok = corpus_bundled(&bundled, err) && run_steps(&r, asked->corpus, goal, &s, err);
    corpus_close(&bundled);
    opened_close(&s);
    return ok;
}

bool prepare_in_memory(const struct recipe *r, struct preparation *p, struct error *err)
{
    int descriptor = memfd_create("levels", MFD_CLOEXEC);
    if (descriptor < 0)
        return fail_errno(err, "cannot make a file in memory");
    struct descriptor_path path = file_descriptor_path(descriptor);
    bool ok =
        open_rules(r, p, err) && kl_levels_measure(r, &p->rules, path.text, err) &&
        kl_levels_open(&p->levels, &p->rules, path.text, err) &&
        ((p->selectors = calloc(p->model->shape.layers, sizeof *p->selectors)) || fail_memory(err));
    close(descriptor);
    return ok;
}

bool prepare_check_selector(const struct recipe *r, struct error *err)
{
    const struct source_info *info = source_info(r->source);
    bool gated = false;
    for (int l = 0; l < info->shape.layers; l++)
        gated |= layer_divisible(&info->layers[l])->gated;
    if (r->selector == SELECTOR_GATE && !gated)
        return fail_usage(err, "this model's layers have no gate; use --selector predictor or up");
    return true;
}

uint64_t prepare_peak_bytes(const struct recipe *r, enum prepared goal)
{
    uint64_t pack = pack_bytes(r->source, r->precision, usual_form(r));
    if (goal <= PREPARED_DRAFT)
        return goal == PREPARED_DRAFT ? pack : 0;
    uint64_t second = prepare_replaces_draft(r) ? pack : 0;
    if (goal == PREPARED_SELECTORS && usual_form(r) != FORM_RECORDS)
        second = pack_bytes(r->source, r->precision, FORM_RECORDS);
    return pack + second + profiler_profile_bytes(r) +
           (has_room_for_checkpoints(r) ? profiler_checkpoint_bytes(r) : 0);
}
