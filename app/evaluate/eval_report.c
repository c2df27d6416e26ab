#include "app/evaluate/eval_report.h"

#include <math.h>

#include "app/evaluate/report.h"
#include "app/output/json.h"
#include "engine/base/unicode.h"

static bool is_questions(const struct dataset *dataset)
{
    return dataset->exercises[0].count > 1;
}

/* The scored tokens, in the order of their log-probabilities. */
static bool scored_ids(const struct dataset *dataset, struct token_list *ids, struct error *err)
{
    for (const struct exercise *x = dataset->exercises; x < dataset->exercises + dataset->count;
         x++)
        for (int i = 0; i < x->count; i++)
            if (!token_list_add(ids, x->continuations[i].tokens.ids + x->first_scored,
                                exercise_scored_tokens(x, i), err))
                return false;
    return true;
}

static void set_answers(json_t **object, const struct dataset *dataset, const float *logprobs)
{
    json_t *answers = json_array();
    for (const struct exercise *x = dataset->exercises; x < dataset->exercises + dataset->count;
         x++) {
        struct answer a = grade_answer(x, &logprobs);
        json_t *sums = json_array();
        for (int i = 0; i < x->count; i++)
            json_array_append_new(sums, output_number(a.logprobs[i]));
        json_array_append_new(answers,
                              json_pack("{s:i,s:i,s:i,s:o}", "gold", x->gold, "choice", a.plain,
                                        "normalized_choice", a.normalized, "logprobs", sums));
    }
    report_set(object, "answers", answers);
}

static void set_metrics(json_t **object, const struct dataset *dataset, const float *logprobs)
{
    if (is_questions(dataset)) {
        report_set_choice_grade(object, grade_choices(dataset, logprobs));
        return;
    }
    struct text_grade grade = grade_text(dataset, logprobs);
    report_set_estimate(object, "perplexity", grade.perplexity);
    report_set_number(object, "bits_per_byte", grade.bits_per_byte);
}

static void set_comparison(json_t **object, const char *against, const struct dataset *dataset,
                           struct scores *scores)
{
    struct divergence_grade kl = grade_divergences(scores->divergences, scores->compared);
    report_set_estimate(object, "kl", kl.mean);
    report_set_number(object, "kl_p99", kl.percentile_99);
    report_set_number(object, "kl_max", kl.largest);
    report_set_number(object, "same_top", (double)scores->same_top / (double)scores->compared);
    json_t *reference = json_pack("{s:s}", "name", against);
    set_metrics(&reference, dataset, scores->reference_logprobs);
    report_set(object, "reference", reference);
}

static json_t *to_json(const struct settings *settings, const struct runtime *runtime,
                       const struct dataset *dataset, struct scores *scores,
                       const struct token_list *ids)
{
    json_t *object = report_json(runtime, scores->tallies);
    report_set(&object, is_questions(dataset) ? "questions" : "chunks",
               json_integer(dataset->count));
    report_set(&object, "context", json_integer(dataset->longest));
    report_set(&object, "tokens", json_integer((json_int_t)scores->count));
    set_metrics(&object, dataset, scores->logprobs);
    if (settings->against)
        set_comparison(&object, settings->against, dataset, scores);
    if (is_questions(dataset))
        set_answers(&object, dataset, scores->logprobs);
    if (settings->per_token) {
        json_t *logprobs = json_array();
        for (int i = 0; i < ids->count; i++)
            json_array_append_new(logprobs, output_number(scores->logprobs[i]));
        report_set(&object, "ids", output_ids(ids->ids, ids->count));
        report_set(&object, "logprobs", logprobs);
    }
    return object;
}

/* Each token's text is quoted as in JSON, so that spaces and newlines show. */
static void print_tokens(const struct tokenizer *tokenizer, const struct token_list *ids,
                         const float *logprobs)
{
    struct buffer text = {0};
    puts("     id    logprob  text");
    for (int i = 0; i < ids->count && !console_output_closed(); i++) {
        size_t size;
        const char *bytes = tokenizer_bytes(tokenizer, ids->ids[i], &size);
        buffer_truncate(&text, 0);
        utf8_mend(&text, bytes, size);
        json_t *string = json_stringn(buffer_text(&text), text.size);
        char *quoted = json_dumps(string, JSON_ENCODE_ANY);
        printf("%7d %10.4f  ", ids->ids[i], logprobs[i]);
        console_write(stdout, quoted ? quoted : "");
        putchar('\n');
        free(quoted);
        json_decref(string);
    }
    putchar('\n');
    buffer_free(&text);
}

static void print_estimate(const char *name, struct estimate e, double scale, int places,
                           const char *unit)
{
    printf("%-20s%.*f%s", name, places, scale * e.value, unit);
    if (!isnan(e.error))
        printf(" +/- %.*f%s", places, scale * e.error, unit);
    putchar('\n');
}

static void print_metrics(const struct dataset *dataset, const float *logprobs)
{
    if (is_questions(dataset)) {
        struct choice_grade grade = grade_choices(dataset, logprobs);
        print_estimate("accuracy", grade.accuracy, 100, 1, "%");
        print_estimate("length-normalized", grade.normalized, 100, 1, "%");
        return;
    }
    struct text_grade grade = grade_text(dataset, logprobs);
    print_estimate("perplexity", grade.perplexity, 1, 4, "");
    printf("%-20s%.4f\n", "bits per byte", grade.bits_per_byte);
}

static void print_text(const struct settings *settings, const struct runtime *runtime,
                       const struct dataset *dataset, struct scores *scores)
{
    const char *plural = dataset->count == 1 ? "" : "s";
    report_print_setup(runtime);
    if (is_questions(dataset))
        printf("%d question%s\n\n", dataset->count, plural);
    else
        printf("%d chunk%s of %d tokens; %zu tokens scored\n\n", dataset->count, plural,
               dataset->longest, scores->count);
    print_metrics(dataset, scores->logprobs);
    if (settings->against) {
        struct divergence_grade kl = grade_divergences(scores->divergences, scores->compared);
        printf("\nThe reference (%s), and the distance from it:\n", settings->against);
        print_metrics(dataset, scores->reference_logprobs);
        print_estimate("mean KL", kl.mean, 1, 5, "");
        printf("%-20s%.5f\n", "99th percentile", kl.percentile_99);
        printf("%-20s%.5f\n", "largest", kl.largest);
        printf("%-20s%.2f%%\n", "same top token",
               100.0 * (double)scores->same_top / (double)scores->compared);
    }
    report_print_layers(runtime, scores->tallies);
}

bool eval_report(const struct settings *settings, const struct runtime *runtime,
                 const struct dataset *dataset, struct scores *scores, struct error *err)
{
    struct token_list ids = {0};
    bool ok = !settings->per_token || scored_ids(dataset, &ids, err);
    if (ok && settings->json) {
        ok = output_print(to_json(settings, runtime, dataset, scores, &ids), err);
    } else if (ok) {
        if (settings->per_token)
            print_tokens(runtime->model->tokenizer, &ids, scores->logprobs);
        print_text(settings, runtime, dataset, scores);
    }
    token_list_free(&ids);
    return ok;
}
