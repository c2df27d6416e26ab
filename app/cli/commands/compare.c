/* `hearth compare`: several models at each level of sparsity, by speed and by quality. */
#include <stdlib.h>

#include "app/cli/commands.h"
#include "app/evaluate/frontier.h"
#include "app/evaluate/report.h"
#include "app/evaluate/scorer.h"
#include "app/evaluate/speed.h"
#include "app/output/json.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { MAX_MODELS = 16, MAX_TITLE_COLUMNS = 32, SPEED_ROUNDS = 3 };

/* Speed is that of a short reply to a short question. */
static const struct speed_trial usual_trial = {.depth = 64, .generate = 128};

struct run {
    char title[MAX_TITLE_COLUMNS + 1], weights[16];
    double sparsity, bits_per_byte;
    struct speed speed;
    struct choice_grade choices;
    json_t *json;
};

struct comparison {
    const struct settings *settings;
    struct buffer text;         /* empty if there are only questions */
    struct questions questions; /* with any, quality is accuracy; otherwise bits per byte */
    double levels[3];
    int level_count;
    struct run runs[FRONTIER_MAX_POINTS]; /* [model][level] */
    struct frontier frontier;             /* counts the runs that are finished */
};

/* One model, while it is open. */
struct entrant {
    struct settings settings;
    struct loaded_model *model, *exact; /* skipping may take a pack of its own */
    struct dataset passages, questions;
    struct run *runs; /* [level] */
};

static bool read_inputs(struct comparison *c, struct error *err)
{
    const struct settings *s = c->settings;
    if (s->tasks_path &&
        !(text_read(s->tasks_path, TOKENIZER_MAX_TEXT_BYTES, &c->text, err) &&
          questions_parse(&c->questions, c->text.data, s->tasks_path, s->limit, err)))
        return false;
    buffer_truncate(&c->text, 0);
    c->frontier.lower_is_better = !s->tasks_path;
    const char *path = s->texts.count ? s->texts.paths[s->texts.count - 1] : NULL;
    if (path)
        return text_read(path, TOKENIZER_MAX_TEXT_BYTES, &c->text, err) &&
               (c->text.size || fail(err, "%s is empty", path));
    if (!s->tasks_path)
        buffer_add(&c->text, corpus_benchmark_text());
    return !c->text.failed || fail_memory(err);
}

/* A mistake in the last name should not come to light after hours spent on the first. */
static bool check_models(const struct settings *settings, struct error *err)
{
    if (settings->operand_count > MAX_MODELS)
        return fail_usage(err, "compare takes at most %d models", MAX_MODELS);
    struct settings one = *settings;
    for (int i = 0; i < settings->operand_count; i++) {
        one.model = settings->operands[i];
        struct loaded_model *model = loader_open(&one, NEED_TEXT, NULL, err);
        if (!model)
            return false;
        loader_close(model);
    }
    return true;
}

static bool set_datasets(const struct comparison *c, struct entrant *e, struct error *err)
{
    const struct settings *s = c->settings;
    const struct tokenizer *tokenizer = e->model->tokenizer;
    int context = settings_given_context(s, DATASET_DEFAULT_CONTEXT);
    int most = e->model->model->shape.max_positions;
    bool ok = (!c->text.size || dataset_from_passages(&e->passages, tokenizer, c->text.data,
                                                      context, s->chunks, err)) &&
              dataset_from_questions(&e->questions, tokenizer, &c->questions, most, err);
    if (ok && e->passages.longest > most)
        ok = fail(err, "a passage takes %d tokens, but the context is %d; give a smaller --context",
                  e->passages.longest, most);
    return ok || err->cancelled || fail(err, "%s: %s", e->model->title, err->message);
}

static struct speed_trial trial_of(const struct entrant *e)
{
    int half = e->model->model->shape.max_positions / 2;
    return (struct speed_trial){MIN(usual_trial.depth, half), 0, MIN(usual_trial.generate, half)};
}

/* Each level gets a runtime of its own, since the best placement depends on the sparsity. */
static struct runtime *open_level(struct entrant *e, double sparsity, struct error *err)
{
    int longest = MAX(e->passages.longest, e->questions.longest);
    e->settings.sparsity = sparsity;
    return scorer_open_runtime(&e->settings, sparsity == 0 ? e->exact : e->model,
                               MAX(speed_trial_tokens(trial_of(e)), longest), err);
}

static int slower_first(const void *left, const void *right)
{
    const struct speed *a = left, *b = right;
    return (a->tokens_per_s > b->tokens_per_s) - (a->tokens_per_s < b->tokens_per_s);
}

/* The levels take turns, so that a busy moment does not fall on one alone. */
static bool time_levels(struct comparison *c, struct entrant *e, struct error *err)
{
    struct speed speeds[COUNT_OF(c->levels)][SPEED_ROUNDS];
    for (int turn = 0; turn < SPEED_ROUNDS * c->level_count; turn++) {
        int level = turn % c->level_count, round = turn / c->level_count;
        struct runtime *runtime = open_level(e, c->levels[level], err);
        bool ok = runtime && speed_measure(runtime, trial_of(e), &speeds[level][round], err);
        runtime_close(runtime);
        if (!ok)
            return false;
    }
    for (int level = 0; level < c->level_count; level++) {
        qsort(speeds[level], SPEED_ROUNDS, sizeof(struct speed), slower_first);
        struct run *run = &e->runs[level];
        *run = (struct run){.sparsity = c->levels[level], .speed = speeds[level][SPEED_ROUNDS / 2]};
        const char *title = e->model->title;
        memcpy(run->title, title, utf8_whole_size(title, strnlen(title, MAX_TITLE_COLUMNS)));
        snprintf(run->weights, sizeof run->weights, "%s", e->model->weights);
    }
    return true;
}

static bool score(struct runtime *runtime, const struct entrant *e, struct run *run,
                  struct error *err)
{
    char stage[96];
    snprintf(stage, sizeof stage, "Scoring %s, %s", run->title,
             report_sparsity(run->sparsity).text);
    struct scores text = {0}, choices = {0};
    bool ok =
        (!e->passages.count || scorer_run(&e->passages, runtime, NULL, stage, &text, err)) &&
        (!e->questions.count || scorer_run(&e->questions, runtime, NULL, stage, &choices, err));
    if (ok) {
        run->bits_per_byte =
            text.count ? grade_text(&e->passages, text.logprobs).bits_per_byte : NAN;
        run->choices = choices.count ? grade_choices(&e->questions, choices.logprobs)
                                     : (struct choice_grade){{NAN, NAN}, {NAN, NAN}};
        run->json = report_json(runtime, NULL);
        report_set_number(&run->json, "tokens_per_s", run->speed.tokens_per_s);
        report_set_number(&run->json, "bytes_per_token", run->speed.bytes_per_token);
        report_set_number(&run->json, "bits_per_byte", run->bits_per_byte);
        report_set_choice_grade(&run->json, run->choices);
    }
    scores_free(&text);
    scores_free(&choices);
    return ok;
}

static bool score_levels(struct comparison *c, struct entrant *e, struct error *err)
{
    for (struct run *run = e->runs; run < e->runs + c->level_count; run++) {
        struct runtime *runtime = open_level(e, run->sparsity, err);
        bool ok = runtime && score(runtime, e, run, err);
        runtime_close(runtime);
        if (!ok)
            return false;
        double quality =
            c->questions.count ? 100 * run->choices.accuracy.value : run->bits_per_byte;
        c->frontier.points[c->frontier.count++] = (struct point){run->speed.tokens_per_s, quality};
    }
    return true;
}

/* Only one model is open at a time. */
static bool for_each_model(struct comparison *c,
                           bool (*visit)(struct comparison *, struct entrant *, struct error *),
                           struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < c->settings->operand_count; i++) {
        struct entrant e = {.settings = *c->settings, .runs = c->runs + i * c->level_count};
        e.settings.model = c->settings->operands[i];
        e.settings.sparsity = c->levels[c->level_count - 1];
        e.model = loader_open(&e.settings, NEED_RESULTS, NULL, err);
        e.settings.sparsity = 0;
        ok = e.model && (e.exact = loader_open(&e.settings, NEED_RESULTS, NULL, err)) &&
             set_datasets(c, &e, err) && visit(c, &e, err);
        dataset_free(&e.passages);
        dataset_free(&e.questions);
        loader_close(e.exact);
        loader_close(e.model);
    }
    return ok;
}

static bool print_json(const struct comparison *c, struct error *err)
{
    json_t *runs = json_array();
    bool ok = true;
    for (int i = 0; i < c->frontier.count; i++)
        ok = ok &&
             !json_object_set_new(c->runs[i].json, "unbeaten",
                                  json_boolean(frontier_holds(&c->frontier, i))) &&
             !json_array_append(runs, c->runs[i].json);
    json_t *object = ok ? json_pack("{s:s,s:O}", "quality",
                                    c->questions.count ? "accuracy" : "bits_per_byte", "runs", runs)
                        : NULL;
    json_decref(runs);
    return output_print(object, err);
}

static void print_row(const struct comparison *c, int index, int title_columns)
{
    const struct run *run = &c->runs[index];
    printf("%c%c  ", frontier_letter(index), frontier_holds(&c->frontier, index) ? '*' : ' ');
    console_write(stdout, run->title);
    printf("%*s  %-7s  %-8s%9.1f", title_columns - (int)strlen(run->title), "", run->weights,
           report_sparsity(run->sparsity).text, run->speed.tokens_per_s);
    if (c->text.size)
        printf("%11.4f", run->bits_per_byte);
    if (c->questions.count)
        printf("%9.1f%%%6.1f%7.1f%%", 100 * run->choices.accuracy.value,
               100 * run->choices.accuracy.error, 100 * run->choices.normalized.value);
    putchar('\n');
}

static void print_text(const struct comparison *c)
{
    int title_columns = (int)strlen("model");
    for (int i = 0; i < c->frontier.count; i++)
        title_columns = MAX(title_columns, (int)strlen(c->runs[i].title));
    printf("    %-*s  weights  sparsity tokens/s%s%s\n", title_columns, "model",
           c->text.size ? "  bits/byte" : "", c->questions.count ? "  accuracy   +/-   norm." : "");
    for (int i = 0; i < c->frontier.count; i++)
        print_row(c, i, title_columns);
    struct buffer plot = {0};
    frontier_plot(&c->frontier, &plot);
    printf("\n%s\n%s* unbeaten: every other run is slower or worse\n",
           c->questions.count ? "accuracy, %" : "bits per byte (fewer is better)",
           buffer_text(&plot));
    buffer_free(&plot);
}

bool command_compare(const struct settings *settings, struct error *err)
{
    struct comparison c = {settings, .levels = {0, SPARSITY_SAFE, SPARSITY_FAST}, .level_count = 3};
    if (settings_origin(settings, "sparsity") == ORIGIN_USER) {
        c.levels[1] = settings->sparsity;
        c.level_count = settings->sparsity != 0 ? 2 : 1;
    }
    /* Scoring can take hours. All speeds come first, so that they are from the same minutes. */
    bool ok = read_inputs(&c, err) && check_models(settings, err) &&
              for_each_model(&c, time_levels, err) && for_each_model(&c, score_levels, err);
    if (settings->json)
        ok = ok && print_json(&c, err);
    else if (c.frontier.count)
        print_text(&c); /* after a failure too: the runs so far may have taken hours */
    for (int i = 0; i < c.frontier.count; i++)
        json_decref(c.runs[i].json);
    questions_free(&c.questions);
    buffer_free(&c.text);
    return ok;
}
