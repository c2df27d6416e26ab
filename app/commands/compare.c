/* `hearth compare`: several models at each level of sparsity, by speed and by quality. */
#include "app/commands.h"
#include "app/evaluate/frontier.h"
#include "app/evaluate/report.h"
#include "app/evaluate/scorer.h"
#include "app/evaluate/speed.h"
#include "app/output.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

enum { MAX_MODELS = 16, MAX_TITLE_COLUMNS = 32 };

/* Speed is that of a short reply to a short question. */
static const struct speed_trial usual_trial = {.depth = 64, .generate = 128};

struct run {
    char title[MAX_TITLE_COLUMNS + 1], weights[16];
    double sparsity, tokens_per_s, bits_per_byte;
    struct choice_grade choices;
    json_t *json;
};

struct comparison {
    const struct settings *settings;
    struct buffer text;         /* empty if there are only questions */
    struct questions questions; /* with any, quality is accuracy; otherwise bits per byte */
    double levels[3];
    int level_count;
    struct run runs[FRONTIER_MAX_POINTS];
    struct frontier frontier; /* counts the runs that are finished */
};

struct exams {
    struct exam passages, questions;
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
    if (s->text_path)
        return text_read(s->text_path, TOKENIZER_MAX_TEXT_BYTES, &c->text, err) &&
               (c->text.size || fail(err, "%s is empty", s->text_path));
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

static bool set_exams(const struct comparison *c, const struct loaded_model *model,
                      struct exams *exams, struct error *err)
{
    const struct settings *s = c->settings;
    int context = settings_given_context(s, EXAM_DEFAULT_CONTEXT);
    int most = model->model->shape.max_positions;
    bool ok = (!c->text.size || exam_from_passages(&exams->passages, model->tokenizer, c->text.data,
                                                   context, s->chunks, err)) &&
              exam_from_questions(&exams->questions, model->tokenizer, &c->questions, most, err);
    if (ok && exams->passages.longest > most)
        ok = fail(err, "a passage takes %d tokens, but the context is %d; give a smaller --context",
                  exams->passages.longest, most);
    return ok || err->cancelled || fail(err, "%s: %s", model->title, err->message);
}

static bool measure(struct runtime *runtime, const struct exams *exams, struct speed_trial trial,
                    struct run *run, struct error *err)
{
    char stage[96];
    snprintf(stage, sizeof stage, "Scoring %s, %s", run->title,
             report_sparsity(run->sparsity).text);
    struct speed speed;
    struct scores text = {0}, choices = {0};
    bool ok = speed_measure(runtime, trial, &speed, err) &&
              (!exams->passages.count ||
               scorer_run(&exams->passages, runtime, NULL, stage, &text, err)) &&
              (!exams->questions.count ||
               scorer_run(&exams->questions, runtime, NULL, stage, &choices, err));
    if (ok) {
        run->tokens_per_s = speed.tokens_per_s;
        run->bits_per_byte =
            text.count ? grade_text(&exams->passages, text.logprobs).bits_per_byte : NAN;
        run->choices = choices.count ? grade_choices(&exams->questions, choices.logprobs)
                                     : (struct choice_grade){{NAN, NAN}, {NAN, NAN}};
        run->json = report_json(runtime, NULL);
        report_set_number(&run->json, "tokens_per_s", run->tokens_per_s);
        report_set_number(&run->json, "bytes_per_token", speed.bytes_per_token);
        report_set_number(&run->json, "bits_per_byte", run->bits_per_byte);
        report_set_choice_grade(&run->json, run->choices);
    }
    scores_free(&text);
    scores_free(&choices);
    return ok;
}

/* Each level gets a runtime of its own, since the best placement depends on the sparsity. */
static bool run_level(struct comparison *c, const struct settings *settings,
                      struct loaded_model *model, const struct exams *exams, struct error *err)
{
    int half = model->model->shape.max_positions / 2;
    struct speed_trial trial = {MIN(usual_trial.depth, half), 0, MIN(usual_trial.generate, half)};
    int context =
        MAX(speed_trial_tokens(trial), MAX(exams->passages.longest, exams->questions.longest));
    struct run *run = &c->runs[c->frontier.count];
    *run = (struct run){.sparsity = settings->sparsity};
    memcpy(run->title, model->title,
           utf8_whole_size(model->title, strnlen(model->title, MAX_TITLE_COLUMNS)));
    snprintf(run->weights, sizeof run->weights, "%s", model->weights);
    struct runtime *runtime = scorer_open_runtime(settings, model, context, err);
    bool ok = runtime && measure(runtime, exams, trial, run, err);
    runtime_close(runtime);
    double quality = c->questions.count ? 100 * run->choices.accuracy.value : run->bits_per_byte;
    if (ok)
        c->frontier.points[c->frontier.count++] = (struct point){run->tokens_per_s, quality};
    return ok;
}

static bool run_model(struct comparison *c, const char *name, struct error *err)
{
    struct settings settings = *c->settings;
    settings.model = name;
    settings.sparsity = c->levels[c->level_count - 1];
    struct loaded_model *model = loader_open(&settings, need_for_sparsity(&settings), NULL, err);
    struct exams exams = {0};
    bool ok = model && set_exams(c, model, &exams, err);
    for (int i = 0; ok && i < c->level_count; i++) {
        settings.sparsity = c->levels[i];
        ok = run_level(c, &settings, model, &exams, err);
    }
    exam_free(&exams.passages);
    exam_free(&exams.questions);
    loader_close(model);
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
           report_sparsity(run->sparsity).text, run->tokens_per_s);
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
        c.level_count = settings->sparsity > 0 ? 2 : 1;
    }
    bool ok = read_inputs(&c, err) && check_models(settings, err);
    for (int i = 0; ok && i < settings->operand_count; i++)
        ok = run_model(&c, settings->operands[i], err);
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
