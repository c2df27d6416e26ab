/* Choosing and loading a model. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "app/model/loader.h"
#include "app/output/console.h"
#include "app/screen/state.h"
#include "cuda/gpu.h"
#include "data/catalog.h"
#include "engine/base/file.h"
#include "engine/base/memory.h"
#include "engine/base/numbers.h"

#define COMMAND "/model "
#define REAL " · run on real weights"
#define TINY " · checked only on a tiny random model of its family"

/* Sizes are written here because nothing goes to the network until a download is asked for. */
static const struct recommendation {
    const char *name, *aside, *detail;
    double memory_gb; /* that it takes to run well; the first start offers only what fits */
} recommendations[] = {
    {DEFAULT_MODEL, "3.7 GB download", "The default, with a small sibling that speeds it up" REAL,
     2},
    {QUICK_MODEL, "0.7 GB download", "Quicker to fetch and to answer, but it knows less" REAL, 0},
    {"HuggingFaceTB/SmolLM3-3B", "6.2 GB download", "Knows more, and can think first" REAL, 3},
    {"ibm-granite/granite-3.1-1b-a400m-instruct", "2.7 GB download",
     "A small, quick mixture of experts" REAL, 1.5},
    {"unsloth/gemma-4-E4B-it-GGUF:Q4_K_M", "5.0 GB download", "Capable and quick" TINY, 6},
    {"unsloth/Qwen3.5-9B-GGUF:Q4_K_M", "5.7 GB download", "Much more capable" TINY, 7},
    {"ggml-org/gpt-oss-20b-GGUF:MXFP4", "12.1 GB download", "A mixture that reasons" TINY, 14},
    {"unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M", "20+ GB download", "A large mixture" TINY, 25},
    {"openbmb/MiniCPM-S-1B-sft-llama-format", "untested", "Trained to be truly sparse" TINY,
     INFINITY},
};

static bool start_loading(struct screen *s, const char *name)
{
    char *copy = strdup(name);
    if (s->model.request)
        client_cancel(s->client, s->model.request);
    free(s->model.name);
    s->model.name = copy;
    s->model.changing = meter_model(&s->meter) != NULL;
    struct request load = {REQUEST_LOAD, .text = copy, .prepares = true};
    s->model.request = copy ? client_send(s->client, &load) : 0;
    if (!s->model.request)
        return fail_memory(&s->error);
    activity_set(&s->foreground, "opening the model", 0, 0);
    return true;
}

bool models_load(struct screen *s, const char *name)
{
    if (!*name) {
        chooser_open(s, MODE_MODELS, "");
        return true;
    }
    if (s->reply.request)
        reply_stop(s);
    s->model.essential = false;
    char *path = outside_path(name);
    bool ok = path ? start_loading(s, path) : fail_memory(&s->error);
    free(path);
    return ok;
}

/* Continuing a chat asks for no download, not even of the default model, which the first start
 * offers instead. */
static bool may_load_chats_model(struct screen *s, const char *name)
{
    bool first_start;
    free(loader_default_model(&first_start));
    if (first_start && !s->settings.model && strcmp(name, DEFAULT_MODEL) == 0)
        return false;
    return report(s, loader_check_chats_model(&s->settings, name, &s->error));
}

static double machine_memory_gb(const struct settings *settings)
{
    uint64_t ram = settings->ram < 0 ? memory_available("") : (uint64_t)settings->ram;
    uint64_t card = settings->gpu == GPU_OFF ? 0 : gpu_capacity_bytes(settings->gpu);
    return (double)(ram + (settings->vram < 0 ? card : MIN(card, (uint64_t)settings->vram))) / 1e9;
}

bool models_start(struct screen *s)
{
    const char *its_own = s->chat.stored.settings.model;
    if (its_own && settings_origin(&s->settings, "model") != ORIGIN_USER &&
        may_load_chats_model(s, its_own))
        return start_loading(s, its_own);
    s->model.essential = true;
    if (s->settings.model)
        return start_loading(s, s->settings.model);
    char *name = client_served_model();
    if (!name)
        name = loader_default_model(&s->model.first_start);
    s->model.memory_gb = s->model.first_start ? machine_memory_gb(&s->settings) : 0;
    /* The last model may have been removed since, and then the list is more use than an error. */
    s->model.essential = false;
    bool ok = s->model.first_start ? models_load(s, "")
              : name               ? start_loading(s, name)
                                   : fail_memory(&s->error);
    free(name);
    return ok;
}

void models_stop_loading(struct screen *s)
{
    client_cancel(s->client, s->model.request);
    s->model.request = 0;
    activity_set(&s->foreground, "", 0, 0);
    notify(s, TONE_PLAIN, "Stopped loading %s. A download goes on from here next time.",
           model_label(s->model.name));
}

static void hear_failure(struct screen *s, const struct error *error)
{
    s->reply.wanted = false;
    if (s->model.essential) {
        s->error = *error;
        s->failed = s->leaving = true;
        return;
    }
    notify(s, TONE_ERROR, "%s", error->message);
    if (!meter_model(&s->meter))
        notify(s, TONE_PLAIN, "%s chooses another model.",
               action_key(MODE_CHAT, ACTION_MODEL).text);
}

/* Naming it downloads it, and from then on `auto` finds it on disk. */
static void fetch_sibling(struct screen *s)
{
    client_send(s->client, &(struct request){REQUEST_SPECULATE, .text = DEFAULT_SIBLING});
    client_send(s->client, &(struct request){REQUEST_SPECULATE, .text = "auto"});
}

void models_hear_done(struct screen *s, const struct event *event)
{
    s->model.request = 0;
    activity_set(&s->foreground, "", 0, 0);
    notices_withdraw(s, "Preparing ");
    if (event->error) {
        hear_failure(s, event->error);
        return;
    }
    const struct model_facts *model = meter_model(&s->meter);
    if (s->model.first_start && strcmp(model->name, DEFAULT_MODEL) == 0 &&
        strcmp(s->settings.speculate, "auto") == 0)
        fetch_sibling(s);
    s->model.first_start = s->model.essential = false;
    if (s->saver)
        saver_remember_model(s->saver, model->name);
    if (!model->has_template && !s->settings.raw)
        notify(s, TONE_WARNING,
               "%s has no chat template, so it gets a plain dialogue. Base models ramble.",
               model->title);
    if (s->model.changing)
        notify(s, TONE_PLAIN, "%s answers from now on.", model->title);
    if (s->reply.wanted)
        report(s, reply_begin(s));
    reply_rejoin(s);
}

static void add_model(struct screen *s, const char *name, const char *title, const char *aside,
                      const char *detail)
{
    struct chooser *c = &s->chooser;
    const char *query = c->query.text;
    if (!strcasestr(name, query) && !strcasestr(title, query))
        return;
    for (size_t i = 0; i < c->count; i++)
        if (strcmp(c->choices[i].model, name) == 0)
            return;
    const struct model_facts *loaded = meter_model(&s->meter);
    struct choice choice = {.model = strdup(name),
                            .title = strdup(title),
                            .aside = strdup(aside),
                            .detail = strdup(detail)};
    struct list_item *item = chooser_add(c, choice);
    if (item)
        item->current = loaded && strcmp(loaded->name, name) == 0;
}

static void add_catalog_entry(struct screen *s, const struct catalog_entry *entry)
{
    static const char *const places[] = {
        [ORIGIN_DOWNLOAD] = "Downloaded",
        [ORIGIN_FILE] = "Your own file",
        [ORIGIN_OLLAMA] = "From Ollama",
        [ORIGIN_LM_STUDIO] = "From LM Studio",
        [ORIGIN_HUGGING_FACE] = "From the Hugging Face cache",
    };
    char *detail = string_format("%s%s · %s", places[entry->origin],
                                 entry->complete ? "" : ", incomplete", entry->name);
    add_model(s, entry->name, entry->label, format_bytes(entry->source_bytes).text,
              detail ? detail : "");
    free(detail);
}

static void add_recommendations(struct screen *s, double memory_gb)
{
    for (const struct recommendation *r = recommendations;
         r < recommendations + COUNT_OF(recommendations); r++)
        if (r->memory_gb <= memory_gb)
            add_model(s, r->name, r->name, r->aside, r->detail);
}

/* What /model would offer for the typed text, which is returned after the command. */
static char *find_offers(struct offers *offers, const char *query)
{
    char *typed = string_format(COMMAND "%s", query);
    offers_find(offers, typed ? typed : "");
    return typed;
}

static void add_paths(struct screen *s, const char *query)
{
    struct offers offers = {0};
    free(find_offers(&offers, query));
    char *path = outside_path(query);
    if (path && file_exists(path)) /* else Enter takes what it begins */
        add_model(s, query, query, "", "Open this path");
    free(path);
    for (size_t i = 0; i < offers.count; i++) {
        const struct offer *o = &offers.items[i];
        const char *dot = strrchr(o->text, '.');
        if (o->text[strlen(o->text) - 1] == '/')
            add_model(s, o->text, o->text, "", "A folder; Tab looks inside");
        else if (dot && strcasecmp(dot, ".gguf") == 0)
            add_model(s, o->text, o->text, "", "A GGUF file");
    }
    add_model(s, query, query, "", "Open this path");
    offers_clear(&offers);
}

bool models_fill(struct screen *s)
{
    struct catalog catalog = {0};
    bool ok = catalog_list(&catalog, &s->error);
    if (s->model.first_start)
        add_recommendations(s, s->model.memory_gb);
    for (size_t i = 0; i < catalog.count; i++)
        add_catalog_entry(s, &catalog.items[i]);
    catalog_free(&catalog);
    if (!s->model.first_start || *s->chooser.query.text)
        add_recommendations(s, INFINITY);
    const char *query = s->chooser.query.text;
    if (offers_is_path(query))
        add_paths(s, query);
    else if (strpbrk(query, "/:."))
        add_model(s, query, query, "", "Open this path, or download this name from Hugging Face");
    return ok;
}

void models_describe(const struct screen *s, struct list_view *view)
{
    view->title = s->model.first_start ? "Welcome to Hearth" : "Models";
    if (s->model.first_start)
        view->introduction = "These models fit this computer's memory. Your choice is downloaded "
                             "once, and from then on everything runs on this computer.";
    view->prompt = "Model: ";
    view->placeholder = "pick one below, or type a path or owner/repo";
    view->empty = "Nothing here has that name. Type a whole path, or owner/repo to download.";
}

void models_complete(struct screen *s)
{
    const struct choice *choice = chooser_refresh(s);
    struct offers offers = {0};
    char *typed = find_offers(&offers, s->chooser.query.text);
    char *completed = s->chooser.chosen ? string_format(COMMAND "%s", choice->model)
                                        : offers_complete(&offers, typed);
    if (completed && offers.chosen < 0) /* else there are several, for the list to show */
        chooser_open(s, MODE_MODELS, completed + strlen(COMMAND));
    offers_clear(&offers);
    free(completed);
    free(typed);
}

bool models_choose(struct screen *s)
{
    const struct choice *choice = chooser_refresh(s);
    if (!choice)
        return true;
    s->mode = MODE_CHAT;
    if (s->chooser.items[s->chooser.chosen].current && !s->model.request)
        return true; /* loading it again would stop a reply, and start its preparation over */
    return models_load(s, choice->model);
}
