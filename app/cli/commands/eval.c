/* `hearth eval`: perplexity on a text or accuracy on questions, and the distance from a reference.
 */
#include "app/cli/commands.h"
#include "app/evaluate/eval_report.h"
#include "engine/base/numbers.h"
#include "engine/base/unicode.h"

struct evaluation {
    struct buffer text;
    struct questions questions; /* none for a text */
    struct loaded_model *model, *f16_model;
    struct runtime *runtime, *f16_runtime;
    struct dataset dataset;
    struct scores scores;
};

static bool read_input(struct evaluation *e, const struct settings *settings, struct error *err)
{
    const char *path = strcmp(settings->operands[0], "-") != 0 ? settings->operands[0] : NULL;
    const char *name = path ? path : "standard input";
    if (!text_read(path, TOKENIZER_MAX_TEXT_BYTES, &e->text, err))
        return false;
    if (!e->text.size)
        return fail(err, "%s is empty", name);
    if (!questions_recognize(name, e->text.data))
        return !settings->limit ||
               fail_usage(err, "--limit counts questions, and %s is a text; use --chunks", name);
    if (settings->chunks)
        return fail_usage(err, "--chunks cuts a text, and %s holds questions; use --limit", name);
    return questions_parse(&e->questions, e->text.data, name, settings->limit, err);
}

static bool set_dataset(struct evaluation *e, const struct settings *settings, struct error *err)
{
    int most = e->model->model->shape.max_positions;
    if (!e->questions.count)
        return dataset_from_chunks(
            &e->dataset, e->model->tokenizer, e->text.data,
            settings_given_context(settings, MIN(most, DATASET_DEFAULT_CONTEXT)), settings->chunks,
            err);
    return dataset_from_questions(&e->dataset, e->model->tokenizer, &e->questions,
                                  settings_given_context(settings, most), err);
}

/* The reference stays on the CPU, and leaves the GPU and the budgets to the run that is tested. */
static bool open_f16(struct evaluation *e, const struct settings *settings, struct error *err)
{
    const struct source_info *info = source_info(e->model->source);
    if (info->quantized)
        return fail(
            err,
            "%s holds only %s weights, so there is no f16 to measure against; use --against dense",
            e->model->title, info->stored_type);
    struct settings exact = *settings;
    exact.weights = exact.kv = "f16";
    exact.sparsity = 0;
    exact.selector = NULL;
    exact.gpu = GPU_OFF;
    exact.ram = -1;
    return (e->f16_model = loader_open(&exact, NEED_WEIGHTS, NULL, err)) &&
           (e->f16_runtime = scorer_open_runtime(&exact, e->f16_model, e->dataset.longest, err));
}

static bool evaluate(struct evaluation *e, const struct settings *settings, struct error *err)
{
    bool against_f16 = settings->against && !strcmp(settings->against, "f16");
    if (!read_input(e, settings, err) ||
        !(e->model = loader_open(settings, NEED_RESULTS, NULL, err)) ||
        !set_dataset(e, settings, err) || (against_f16 && !open_f16(e, settings, err)) ||
        !(e->runtime = scorer_open_runtime(settings, e->model, e->dataset.longest, err)))
        return false;
    struct runtime *reference = against_f16         ? e->f16_runtime
                                : settings->against ? e->runtime
                                                    : NULL;
    return scorer_run(&e->dataset, e->runtime, reference, "Scoring", &e->scores, err) &&
           eval_report(settings, e->runtime, &e->dataset, &e->scores, err);
}

bool command_eval(const struct settings *settings, struct error *err)
{
    struct evaluation e = {0};
    bool ok = evaluate(&e, settings, err);
    scores_free(&e.scores);
    dataset_free(&e.dataset);
    runtime_close(e.f16_runtime);
    runtime_close(e.runtime);
    loader_close(e.f16_model);
    loader_close(e.model);
    questions_free(&e.questions);
    buffer_free(&e.text);
    return ok;
}
