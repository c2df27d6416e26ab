/* An engine for testing the screen: it says what a test has written for it, with made-up figures.
 *
 * It works in the folder $SCRIPT. The file "reply" is the next reply, and without one it answers
 * "Reply N to: MESSAGE". In a reply, byte 1 waits until the file "go" appears, and byte 2 fails.
 * Byte 3 starts thinking, and ends it; byte 4 says that all before it was thinking.
 * "pace" holds the seconds that a token takes. Each request is added to "requests", as JSON.
 * A model's name picks its traits by the words in it: gpu, moe, disk, deep, base, draft, cramped,
 * slow and broken. A token is a word. While "stuck" exists, so is the disk: a flush adds a file
 * "flushing", and waits. */
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "app/service/responder.h"
#include "engine/base/file.h"
#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "tests/screen/library_leaks.h"

enum { WAIT = 1, FAIL = 2, THINK = 3, THOUGHT = 4, NEURONS = 1000, MOST_LAYERS = 80 };

struct responder {
    const char *default_model;
    const struct listener *listener;
    struct model_facts model;
    struct layer_facts layers[MOST_LAYERS];
    struct tally tallies[MOST_LAYERS];
    struct heat_cell heat[MOST_LAYERS][HEAT_CELLS];
    int replies;
    uint64_t random;
};

/* Reads a file of the script's folder, and removes it unless it is to be kept. */
static bool take_file(const char *name, bool keep, struct buffer *contents)
{
    char *path = string_format("%s/%s", getenv("SCRIPT"), name);
    bool found = file_read(path, 1 << 24, contents, &(struct error){0});
    if (found && !keep)
        unlink(path);
    free(path);
    return found;
}

/* Takes the place of the C library's, for SQLite too. */
int fdatasync(int descriptor) /* NOLINT(readability-inconsistent-declaration-parameter-name) */
{
    const char *folder = getenv("SCRIPT");
    char *stuck = string_format("%s/stuck", folder), *mark = string_format("%s/flushing", folder);
    for (; file_exists(stuck); usleep(5000))
        fclose(fopen(mark, "w"));
    free(stuck);
    free(mark);
    return (int)syscall(SYS_fdatasync, descriptor);
}

static bool wait_to_go(struct responder *s, struct event progress, struct error *err)
{
    struct buffer nothing = {0};
    while (!take_file("go", false, &nothing)) {
        if (!listener_tell(s->listener, &progress))
            return fail_cancelled(err);
        usleep(5000);
    }
    buffer_free(&nothing);
    return true;
}

static void describe_layers(const struct model_facts *model, struct layer_facts *layers)
{
    bool sparse = model->sparsity != 0 && model->has_selectors;
    for (int i = 0; i < model->layers; i++) {
        int on_gpu = (int)(model->vram_bytes / 10000000), on_disk = model->disk_bytes ? 300 : 0;
        layers[i] = (struct layer_facts){.gpu_neurons = on_gpu,
                                         .cpu_neurons = NEURONS - on_gpu - on_disk,
                                         .disk_neurons = on_disk,
                                         .experts = model->experts,
                                         .watching = strstr(model->name, "smooth") != NULL,
                                         .hot_neurons = model->profiled ? 250 + 5 * i : 0,
                                         .selector = model->experts ? SELECTOR_ROUTER
                                                     : sparse       ? SELECTOR_GATE
                                                                    : SELECTOR_DENSE,
                                         .exact = model->experts || !sparse};
        for (int point = 0; model->profiled && point < CURVE_POINTS; point++)
            layers[i].firing_curve[point] = 0.9F / (1 + (float)point / 4);
    }
}

static bool tell_model(struct responder *s)
{
    describe_layers(&s->model, s->layers);
    listener_tell(s->listener,
                  &(struct event){EVENT_MODEL, .text = "", .model = &s->model,
                                  .layer_count = s->model.layers, .layers = s->layers});
    return true;
}

struct responder *responder_open(const struct settings *settings, const struct listener *listener,
                                 struct error *err)
{
    (void)err;
    struct responder *s = calloc(1, sizeof *s);
    s->default_model = settings->model;
    s->listener = listener;
    s->model.sparsity = settings->sparsity;
    return s;
}

static bool script_load(struct responder *s, const char *name, struct error *err)
{
    struct event download = {EVENT_PROGRESS, .text = "downloading", .done = 1.7e9, .total = 3.4e9};
    if ((strstr(name, "slow") || strchr(name, '/')) && !wait_to_go(s, download, err))
        return false;
    if (strstr(name, "broken"))
        return fail(err, "%s is cut short; download it again", name);
    bool gpu = strstr(name, "gpu"), draft = strstr(name, "draft");
    s->model = (struct model_facts){.weights = "q4",
                                    .layers = strstr(name, "deep") ? MOST_LAYERS : 12,
                                    .neurons = NEURONS,
                                    .experts = strstr(name, "moe") ? 8 : 0,
                                    .context = strstr(name, "cramped") ? 30 : 4096,
                                    .sparsity = s->model.sparsity,
                                    .budget = SPARSITY_SAFE,
                                    .profiled = !draft,
                                    .has_selectors = !draft,
                                    .has_template = !strstr(name, "base"),
                                    .advice = {0.7F, 0.9F, 0, 1, 40},
                                    .threads = 4,
                                    .gpu_note = "no GPU",
                                    .vram_bytes = gpu ? 4000000000 : 0,
                                    .vram_budget_bytes = gpu ? 6000000000 : 0,
                                    .ram_bytes = 1000000000,
                                    .disk_bytes = strstr(name, "disk") ? 2500000000 : 0};
    snprintf(s->model.name, sizeof s->model.name, "%s", name);
    snprintf(s->model.title, sizeof s->model.title, "%s", basename(name));
    snprintf(s->model.gpu, sizeof s->model.gpu, "%s", gpu ? "Scripted GPU" : "");
    if (draft) {
        listener_notice(s->listener, "Preparing %s; that takes some disk.", name);
        listener_tell(s->listener,
                      &(struct event){EVENT_PREPARING, .text = "profiling", .done = 1, .total = 4});
    }
    return tell_model(s);
}

static int count_words(const char *text)
{
    int count = 0;
    for (; *(text += strspn(text, " \n")); text += strcspn(text, " \n"))
        count++;
    return count;
}

static void log_request(const struct responder *s, const struct request *request)
{
    json_t *turns = json_array();
    for (int i = 0; i < request->turn_count; i++)
        json_array_append_new(turns,
                              json_pack("[ss]", request->turns[i].role, request->turns[i].content));
    json_t *entry = json_pack("{so ss sb sf si ss?}", "turns", turns, "model", s->model.name,
                              "continuing", request->continuing, "temperature",
                              request->sampling.temperature, "max_tokens", request->max_tokens,
                              "think", (const char *[]){NULL, "on", "off"}[request->thinking]);
    char *path = string_format("%s/requests", getenv("SCRIPT")), *line = json_dumps(entry, 0);
    FILE *log = fopen(path, "a");
    fprintf(log, "%s\n", line);
    fclose(log);
    free(line);
    free(path);
    json_decref(entry);
}

static bool fit_prompt(struct responder *s, const struct request *request,
                       struct reply_figures *figures, struct error *err)
{
    const struct chat_turn *turns = request->turns;
    for (int i = 0; i < request->turn_count; i++)
        figures->prompt_tokens += count_words(turns[i].content);
    for (int i = strcmp(turns[0].role, "system") == 0; figures->prompt_tokens > s->model.context;
         i++) {
        if (i == request->turn_count - 1) {
            figures->refusal = REFUSAL_TOO_LONG;
            figures->context_used = figures->prompt_tokens;
            return fail(err, "the message has %d tokens, and the context holds %d",
                        figures->prompt_tokens, s->model.context);
        }
        figures->prompt_tokens -= count_words(turns[i].content);
        figures->dropped_messages++;
    }
    figures->context_used = figures->prompt_tokens;
    figures->prompt_tokens_per_s = 250;
    listener_tell(s->listener, &(struct event){EVENT_PROMPT, .text = "", .figures = *figures});
    return true;
}

/* Layer N computes (50 + N / 2)% of its neurons, and catches 90% of those that fire. */
static void fire_neurons(struct responder *s)
{
    for (int i = 0; i < s->model.layers; i++) {
        uint64_t chosen = s->layers[i].selector == SELECTOR_DENSE ? NEURONS : 500 + 5 * i;
        s->tallies[i] = (struct tally){.tokens = 1,
                                       .offered = NEURONS,
                                       .chosen = chosen,
                                       .added = chosen,
                                       .hits = 360,
                                       .dropped = s->layers[i].exact ? 0 : 40,
                                       .watched = 600,
                                       .watched_hits = 380,
                                       .chosen_units = chosen,
                                       .disk_chosen = s->model.disk_bytes ? chosen / 20 : 0,
                                       .moves = s->model.experts && i == 0,
                                       .gpu_chosen = s->model.vram_bytes ? chosen * 4 / 5 : 0,
                                       .disk_bytes = s->model.disk_bytes ? 250000 : 0,
                                       .cpu_seconds = 0.0006,
                                       .gpu_seconds = s->model.vram_bytes ? 0.0002 : 0};
        for (int cell = 0; cell < HEAT_CELLS; cell++) {
            double fired = 255 * fmin(1, 2 * random_unit(&s->random) / (1 + cell / 32.0));
            s->heat[i][cell] =
                (struct heat_cell){(uint8_t)fmin(255, fired * 1.5), (uint8_t)fired, 0};
            if (s->model.experts) { /* the first four are in VRAM, and the last on disk */
                int expert = cell * s->model.experts / HEAT_CELLS;
                uint8_t routed = expert == i % s->model.experts ? 255 : 0;
                s->heat[i][cell] = (struct heat_cell){routed, routed,
                                                      expert < 4   ? MARK_IN_VRAM
                                                      : expert < 7 ? 0
                                                                   : MARK_ON_DISK};
            }
        }
    }
}

static bool tell_token(struct responder *s, const char *text, size_t size, bool thinking,
                       struct reply_figures *figures)
{
    fire_neurons(s);
    figures->context_used = figures->prompt_tokens + ++figures->tokens;
    figures->tokens_per_s = 42.5;
    figures->first_token_s = 0.3;
    if (*s->model.guesser) { /* each pass keeps one of four guesses */
        figures->accepted_tokens = ++figures->passes;
        figures->guessed_tokens = 4 * figures->passes;
    }
    figures->gb_per_s = 12.5;
    figures->computed = s->layers[0].selector == SELECTOR_DENSE ? 1 : 0.53;
    figures->recall = s->layers[0].exact ? NAN : 0.9;
    figures->resident_bytes = 1200000000;
    char *piece = strndup(text, size);
    struct event token = {EVENT_TOKEN,
                          .text = thinking ? "" : piece,
                          .thinking = thinking ? piece : "",
                          .seconds = 0.02 + 0.01 * random_unit(&s->random),
                          .figures = *figures,
                          .layer_count = s->model.layers,
                          .tallies = s->tallies,
                          .heat = s->heat[0]};
    bool going = listener_tell(s->listener, &token);
    free(piece);
    return going;
}

static useconds_t read_pace(void)
{
    struct buffer pace = {0};
    take_file("pace", true, &pace);
    double seconds = strtod(buffer_text(&pace), NULL);
    buffer_free(&pace);
    return (useconds_t)(seconds * 1e6);
}

static bool recite(struct responder *s, const char *text, struct reply_figures *figures,
                   struct error *err)
{
    useconds_t microseconds = read_pace();
    for (bool thinking = false; *text;) {
        if (*text == THINK) {
            thinking = !thinking;
            text++;
            continue;
        }
        if (*text == THOUGHT) {
            listener_tell(s->listener,
                          &(struct event){EVENT_TOKEN, .text = "", .thinking = "", .token = -1,
                                          .text_was_thinking = true, .figures = *figures});
            text++;
            continue;
        }
        if (*text == FAIL)
            return fail(err, "the disk could not be read");
        if (*text == WAIT) {
            struct event reading = {EVENT_PROGRESS, .text = figures->tokens ? "" : "reading",
                                    .done = 1, .total = 2};
            if (!wait_to_go(s, reading, err))
                return false;
            microseconds = read_pace();
            text++;
            continue;
        }
        size_t blanks = strspn(text, " \n"), size = blanks + strcspn(text + blanks, " \n\1\2\3\4");
        if (microseconds)
            usleep(microseconds);
        if (!tell_token(s, text, size, thinking, figures))
            return fail_cancelled(err);
        text += size;
    }
    return true;
}

static bool script_reply(struct responder *s, const struct request *request,
                         struct reply_figures *figures, struct error *err)
{
    struct buffer text = {0};
    if (!take_file("reply", false, &text))
        buffer_printf(&text, "Reply %d to: %.40s", ++s->replies,
                      request->turns[request->turn_count - 1].content);
    log_request(s, request);
    bool ok = fit_prompt(s, request, figures, err) && recite(s, buffer_text(&text), figures, err);
    buffer_free(&text);
    return ok;
}

static bool script_set_vram(struct responder *s, int64_t bytes)
{
    if (*s->model.gpu)
        s->model.vram_bytes = s->model.vram_budget_bytes = (uint64_t)bytes;
    return tell_model(s);
}

static bool script_preview(struct responder *s, const char *machine, struct error *err)
{
    if (strcmp(machine, "pc-low") != 0)
        return fail(err, "there is no machine called %s", machine);
    struct model_facts model = s->model;
    struct layer_facts layers[MOST_LAYERS];
    snprintf(model.gpu, sizeof model.gpu, "RTX 2080 Ti");
    model.vram_bytes = model.vram_budget_bytes = 7000000000;
    model.predicted_tokens_per_s = 77;
    describe_layers(&model, layers);
    listener_tell(s->listener, &(struct event){EVENT_PREVIEW, .text = machine, .model = &model,
                                               .layer_count = model.layers, .layers = layers});
    return true;
}

bool responder_run(struct responder *s, const struct request *request, struct event *done,
                   struct error *err)
{
    switch (request->kind) {
    case REQUEST_REPLY:
        return script_reply(s, request, &done->figures, err);
    case REQUEST_LOAD:
        return script_load(s, request->text ? request->text : s->default_model, err);
    case REQUEST_SET_VRAM:
        return script_set_vram(s, request->amount);
    case REQUEST_SET_CONTEXT:
        s->model.context = (int)request->amount;
        return tell_model(s);
    case REQUEST_SET_SPARSITY:
        s->model.sparsity = request->budget;
        return tell_model(s);
    case REQUEST_SPECULATE:
        snprintf(s->model.guesser, sizeof s->model.guesser, "%s",
                 strcmp(request->text, "off") ? request->text : "");
        return tell_model(s);
    case REQUEST_PREVIEW:
        return script_preview(s, request->text, err);
    case REQUEST_COUNT:
        done->count = count_words(request->text);
        return true;
    default:
        return tell_model(s);
    }
}

int responder_idle(struct responder *r)
{
    (void)r;
    return -1;
}

void responder_close(struct responder *r)
{
    free(r);
}
