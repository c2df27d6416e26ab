#include "app/model/loader.h"

#include <stdlib.h>
#include <string.h>

#include "app/model/gpu_loan.h"
#include "app/model/inspector.h"
#include "app/model/stale_packs.h"
#include "app/output/console.h"
#include "app/planning/machine_file.h"
#include "data/recent.h"
#include "engine/base/guard.h"
#include "engine/base/memory.h"
#include "engine/base/numbers.h"
#include "engine/text/modelfile.h"

/* For a model whose publisher gives no advice. */
static const struct sampling default_sampling = {
    .temperature = 0.7F, .top_k = 40, .top_p = 0.95F, .min_p = 0.05F, .repeat_penalty = 1};

struct loading {
    struct loaded_model *m;
    const struct settings *settings;
    const struct listener *listener;
    struct progress progress;
    struct recipe recipe;
    enum need need;
    enum prepared goal;
    bool announced;
};

/* NULL if there is none. It never creates the database. */
static char *last_model(void)
{
    struct chats *db = chats_exist() ? chats_open(NULL, &(struct error){0}) : NULL;
    char *name = db ? recent_model(db) : NULL;
    chats_close(db);
    return name;
}

char *loader_default_model(bool *first_use)
{
    char *name = last_model();
    if (first_use) {
        struct stored_model stored = {0};
        *first_use =
            !name && !(store_find(DEFAULT_MODEL, STORE_WEIGHTS, &stored, &(struct error){0}) &&
                       stored.source);
        stored_model_free(&stored);
    }
    return name ? name : strdup(DEFAULT_MODEL);
}

char *loader_model_name(const struct settings *settings)
{
    return settings->model ? strdup(settings->model) : loader_default_model(NULL);
}

bool loader_check_chats_model(const struct settings *settings, const char *name, struct error *err)
{
    char *usual = loader_model_name(settings);
    struct stored_model stored = {0};
    bool ok = (usual && !strcmp(usual, name)) ||
              (store_find(name, STORE_WEIGHTS, &stored, err) &&
               (stored.source || fail(err,
                                      "this chat's model, %s, is not downloaded; fetch it with "
                                      "'hearth pull', or choose one with -m",
                                      name)));
    stored_model_free(&stored);
    free(usual);
    return ok;
}

static bool fetch(struct loading *l, enum store_need need, struct error *err)
{
    char *name = loader_model_name(l->settings);
    bool ok = name ? store_fetch(name, need, &model_inspector, &l->progress, &l->m->stored, err)
                   : fail_memory(err);
    if (!ok && !l->settings->model && !err->cancelled)
        fail(err, "%s\nThat is the default model; -m MODEL chooses another.", err->message);
    free(name);
    l->m->name = l->m->stored.name;
    l->m->title = l->m->stored.label;
    return ok;
}

static bool open_text(struct loading *l, struct error *err)
{
    struct loaded_model *m = l->m;
    const char *path = m->source ? source_info(m->source)->path : m->stored.source;
    if (!(m->tokenizer = tokenizer_open(path, err)) ||
        !(m->format = chat_format_open_with(path, m->tokenizer, l->settings->template_path,
                                            m->stored.modelfile, err)))
        return false;
    m->advice = default_sampling;
    chat_format_advise(m->format, &m->advice);
    struct buffer unapplied = {0};
    modelfile_list_unapplied(m->stored.modelfile, &unapplied);
    if (unapplied.size)
        listener_notice(l->listener, "Hearth does not apply these parameters of %s: %s.", m->name,
                        unapplied.data);
    buffer_free(&unapplied);
    return true;
}

enum precision loader_precision(const struct settings *settings)
{
    const char *name = settings->weights;
    if (!name)
        return PRECISION_DEFAULT;
    if (strcmp(name, "f16") == 0)
        return PRECISION_F16;
    return strcmp(name, "q8") == 0 ? PRECISION_Q8 : PRECISION_Q4;
}

static enum selector_kind selector_named(const char *name)
{
    for (enum selector_kind kind = SELECTOR_PREDICTOR; name && kind <= SELECTOR_UP; kind++)
        if (strcmp(name, selector_name(kind)) == 0)
            return kind;
    return SELECTOR_DENSE;
}

static void close_weights(struct loaded_model *m)
{
    preparation_close(m->preparation);
    if (m->model)
        guard_release(&m->model->file);
    model_close(m->model);
    m->preparation = NULL;
    m->model = NULL;
}

static void open_best(struct loading *l)
{
    close_weights(l->m);
    l->m->prepared = prepare_open(&l->recipe, &l->m->model, &l->m->preparation);
    if (l->m->model)
        guard_mapping(&l->m->model->file);
}

static bool has_reached(const struct loading *l, enum prepared step)
{
    return l->m->prepared >= step && (step == PREPARED_DRAFT || !l->recipe.corpus);
}

static bool run_steps(struct loading *l, enum prepared step, struct error *err)
{
    struct loaded_model *m = l->m;
    if (!l->announced)
        listener_notice(l->listener, "Preparing %s (%s); that takes up to %s of disk.", m->title,
                        m->weights, format_bytes(prepare_peak_bytes(&l->recipe, l->goal)).text);
    l->announced = true;
    close_weights(m);
    stale_packs_remove(m->stored.cache);
    if (!gpu_loan_prepare(&l->recipe, step, l->settings, l->listener, err))
        return false;
    open_best(l);
    return m->prepared >= step ||
           fail(err, "what was just written in %s cannot be read; check the disk", m->stored.cache);
}

/* A draft has a lock of its own, so that nobody waits for a profile in order to chat. */
static bool reach(struct loading *l, enum prepared step, struct error *err)
{
    if (has_reached(l, step))
        return true;
    struct store_lock lock = {0};
    if (!store_lock(&l->m->stored, step == PREPARED_DRAFT ? "draft" : "prepare", &l->progress,
                    &lock, err))
        return false;
    open_best(l); /* another process may have done it meanwhile */
    bool ok = has_reached(l, step) || run_steps(l, step, err);
    store_unlock(&lock);
    return ok;
}

/* Experts that can be skipped in are larger, and from disk they are read whole all the same. A
 * quarter of the memory is left for predictors, the state and other programs. */
static bool records_fit(const struct loaded_model *m, const struct settings *settings)
{
    struct rating machine = {.ram_bytes = memory_installed("")};
    if (settings->machine) /* `plan` has seen that it is there */
        machine_file_find(settings->machine, &machine, &(struct error){0});
    uint64_t ram = machine.ram_bytes;
    ram = settings->ram >= 0 ? MIN(ram, (uint64_t)settings->ram) : ram;
    return pack_bytes(m->source, loader_precision(settings), FORM_RECORDS) <= ram / 4 * 3;
}

void loader_classify(struct loaded_model *m, const struct settings *settings)
{
    m->kind = prepare_model_kind(m->source);
    m->selector_forced = selector_named(settings->selector) != SELECTOR_DENSE;
    m->skips_unasked = m->kind == MODEL_RELU || m->selector_forced ||
                       (m->kind == MODEL_RELU_MIXTURE && records_fit(m, settings));
}

double loader_budget(const struct loaded_model *m, double sparsity)
{
    if (sparsity != SPARSITY_AUTO)
        return sparsity;
    return m->skips_unasked ? SPARSITY_SAFE : 0;
}

static bool skips_neurons(const struct loaded_model *m, double sparsity)
{
    return loader_budget(m, sparsity) > 0 && m->kind != MODEL_MIXTURE;
}

static enum prepared goal_of(const struct loaded_model *m, double sparsity, enum need need)
{
    if (need != NEED_PROFILE && skips_neurons(m, sparsity) &&
        need >= (sparsity == SPARSITY_AUTO ? NEED_RESULTS : NEED_BUDGET))
        return PREPARED_SELECTORS;
    bool watches = sparsity == SPARSITY_AUTO && m->kind == MODEL_SMOOTH;
    enum need profiles = !watches            ? NEED_PROFILE_AND_BUDGET
                         : m->replaces_draft ? NEED_RESULTS
                                             : NEED_CHAT;
    return need >= profiles ? PREPARED_PROFILE : PREPARED_DRAFT;
}

bool loader_wants_preparing(const struct loaded_model *m, double sparsity)
{
    bool on_idle_records =
        m->kind == MODEL_SMOOTH && m->prepared == PREPARED_SELECTORS && !skips_neurons(m, sparsity);
    return m->prepared < goal_of(m, sparsity, NEED_CHAT) || on_idle_records;
}

static bool open_weights(struct loading *l, struct error *err)
{
    struct loaded_model *m = l->m;
    const struct source_info *info = source_info(m->source);
    struct recipe *r = &l->recipe;
    r->source = m->source;
    r->precision = source_precision(m->source, loader_precision(l->settings));
    r->folder = m->stored.cache;
    r->selector = selector_named(l->settings->selector);
    r->tokenizer = m->tokenizer;
    r->progress = &l->progress;
    m->weights = source_precision_name(m->source, r->precision);
    loader_classify(m, l->settings);
    m->replaces_draft = prepare_replaces_draft(r);
    r->skipping = skips_neurons(m, l->settings->sparsity);
    l->goal = goal_of(m, l->settings->sparsity, l->need);
    if (!prepare_check_selector(r, err) ||
        !(r->pool = m->pool = pool_open(l->settings->threads, err)))
        return false;
    if (info->quantized && settings_origin(l->settings, "weights") == ORIGIN_USER)
        listener_notice(l->listener, "%s is already rounded to %s, so --weights changes nothing.",
                        m->title, info->stored_type);

    open_best(l);
    return reach(l, PREPARED_DRAFT, err) && reach(l, l->goal, err);
}

static struct loaded_model *load(const struct settings *settings, enum need need,
                                 const struct corpus *corpus, const struct listener *listener,
                                 struct error *err)
{
    struct loading l = {calloc(1, sizeof *l.m),  settings,    listener, listener_progress(listener),
                        .recipe.corpus = corpus, .need = need};
    bool ok = l.m || fail_memory(err);
    if (need == NEED_TEXT)
        ok = ok && fetch(&l, STORE_DESCRIPTION, err) && open_text(&l, err);
    else
        ok = ok && fetch(&l, STORE_WEIGHTS, err) &&
             (l.m->source = source_open_as(l.m->stored.source, settings->activation, err)) &&
             open_text(&l, err) && open_weights(&l, err);
    if (listener == console_listener())
        console_progress_end();
    if (ok)
        return l.m;
    loader_close(l.m);
    return NULL;
}

struct loaded_model *loader_open(const struct settings *settings, enum need need,
                                 const struct listener *listener, struct error *err)
{
    return load(settings, need, NULL, listener ? listener : console_listener(), err);
}

struct loaded_model *loader_open_fitted_to(const struct settings *settings,
                                           const struct corpus *corpus,
                                           const struct listener *listener, struct error *err)
{
    return load(settings, NEED_PROFILE_AND_BUDGET, corpus, listener ? listener : console_listener(),
                err);
}

static bool fit_in_memory(struct loaded_model *m, const struct settings *settings,
                          struct error *err)
{
    struct corpus corpus;
    if (!corpus_bundled(&corpus, err))
        return false;
    struct recipe recipe = {.source = m->source,
                            .precision = source_precision(m->source, loader_precision(settings)),
                            .folder = m->stored.cache,
                            .tokenizer = m->tokenizer,
                            .corpus = &corpus,
                            .pool = m->pool,
                            .progress = console_progress()};
    bool ok = prepare_in_memory(&recipe, m->preparation, err);
    console_progress_end();
    corpus_close(&corpus);
    return ok;
}

struct loaded_model *loader_open_to_survey(const struct settings *settings, struct error *err)
{
    struct settings skipping = *settings;
    skipping.sparsity = SPARSITY_SAFE;
    struct loaded_model *m = loader_open(&skipping, NEED_PROFILE, NULL, err);
    if (!m || m->kind == MODEL_MIXTURE || m->prepared == PREPARED_SELECTORS)
        return m;
    bool in_memory = m->kind == MODEL_SMOOTH && !m->selector_forced;
    if (in_memory && fit_in_memory(m, settings, err))
        return m;
    loader_close(m);
    return in_memory ? NULL : loader_open(&skipping, NEED_PROFILE_AND_BUDGET, NULL, err);
}

void loader_close(struct loaded_model *m)
{
    if (!m)
        return;
    close_weights(m);
    pool_close(m->pool);
    chat_format_close(m->format);
    tokenizer_close(m->tokenizer);
    source_close(m->source);
    stored_model_free(&m->stored);
    free(m);
}

const struct selector *loader_selectors(struct loaded_model *m, double sparsity)
{
    return m->preparation ? preparation_selectors(m->preparation, loader_budget(m, sparsity))
                          : NULL;
}
