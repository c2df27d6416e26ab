#include "tests/support/families.h"

#include <criterion/criterion.h>
#include <stdio.h>

#include "engine/base/json.h"
#include "engine/base/numbers.h"
#include "tests/support/scratch.h"

/* The fixtures' weights are exact in f16, so only the rounding of activations and of the cache is
 * left: to f16, or against quantised weights to 8 bits. */
static const double F16_TOLERANCE = 0.02, QUANTIZED_TOLERANCE = 0.1;

static const json_t *stored_answers(void)
{
    static json_t *answers;
    struct error err;
    if (!answers)
        answers = json_read(FAMILIES_FOLDER "answers.json", 1 << 20, &err);
    cr_assert_not_null(answers, "%s", err.message);
    return answers;
}

static double item_of(const json_t *object, const char *key, size_t index)
{
    return json_number_value(json_array_get(json_object_get(object, key), index));
}

bool family_case_at(int index, struct family_case *c)
{
    const json_t *answers = stored_answers();
    json_t *answer = json_array_get(json_object_get(answers, "cases"), index);
    if (!answer)
        return false;
    const char *name, *path;
    int quantized = false;
    cr_assert_eq(json_unpack(answer, "{s:s, s:s, s:i, s?b}", "name", &name, "path", &path, "tokens",
                             &c->count, "quantized", &quantized),
                 0);
    snprintf(c->name, sizeof c->name, "%s", name);
    snprintf(c->path, sizeof c->path, FAMILIES_FOLDER "%s", path);
    c->tolerance = quantized ? QUANTIZED_TOLERANCE : F16_TOLERANCE;
    c->answer = answer;
    for (int i = 0; i < c->count; i++) {
        c->tokens[i] = (int32_t)item_of(answers, "tokens", i);
        c->logprobs[i] = NAN;
    }
    for (size_t i = 0; i < json_array_size(json_object_get(answer, "logprobs")); i++)
        c->logprobs[(int)item_of(answers, "positions", i)] = item_of(answer, "logprobs", i);
    return true;
}

struct family_case family_case_named(const char *name)
{
    struct family_case c;
    for (int i = 0;; i++) {
        cr_assert(family_case_at(i, &c), "no fixture is named %s", name);
        if (strcmp(c.name, name) == 0)
            return c;
    }
}

struct model *pack_and_open(const char *path, const struct pack_settings *settings,
                            struct pool *pool)
{
    struct error err;
    const struct pack_settings f16 = {.precision = PRECISION_F16};
    const char *pack = scratch_path("fixture.pack");
    struct source *source = source_open(path, &err);
    cr_assert(source && pack_write(source, settings ? settings : &f16, pack, pool, NULL, &err),
              "%s", err.message);
    source_close(source);
    struct model *model = model_open(pack, &err);
    cr_assert_not_null(model, "%s", err.message);
    return model;
}

struct comparison {
    const struct family_case *expected;
    int vocabulary, compared;
    double worst;
};

static void compare(void *context, int index, const float *logits)
{
    struct comparison *c = context;
    if (isnan(c->expected->logprobs[index]))
        return;
    double chosen = logits[c->expected->tokens[index + 1]], sum = 0;
    for (int i = 0; i < c->vocabulary; i++)
        sum += exp(logits[i] - chosen);
    double error = fabs(-log(sum) - c->expected->logprobs[index]);
    c->worst = isnan(error) || error > c->worst ? error : c->worst;
    c->compared++;
}

double family_case_error(const struct family_case *c, const struct model *model,
                         struct session *session, bool one_by_one)
{
    struct error err;
    struct comparison comparison = {.expected = c, .vocabulary = model->shape.vocabulary};
    struct scoring scoring = {.logits = compare, .context = &comparison};
    if (!one_by_one)
        cr_assert(session_score(session, c->tokens, c->count, &scoring, &err), "%s", err.message);
    for (int i = 0; one_by_one && i < c->count; i++) {
        cr_assert(session_decode(session, c->tokens[i], &err), "%s", err.message);
        compare(&comparison, i, session_logits(session));
    }
    cr_assert_eq((size_t)comparison.compared,
                 json_array_size(json_object_get(c->answer, "logprobs")));
    return comparison.worst;
}
