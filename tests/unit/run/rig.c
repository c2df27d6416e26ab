#include "tests/unit/run/rig.h"

#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"

struct rig rig_open(struct synthetic spec, int threads, struct session_options options)
{
    struct error err = {0};
    struct rig r = {.model = synthetic_open(&spec, &err), .pool = pool_open(threads, &err)};
    cr_assert(r.model && r.pool, "%s", err.message);
    options.pool = r.pool;
    options.context = options.context ? options.context : RIG_CONTEXT;
    r.session = session_open(r.model, &options, &err);
    cr_assert(r.session, "%s", err.message);
    r.vocabulary = r.model->shape.vocabulary;
    uint64_t random = 7;
    for (int i = 0; i < RIG_CONTEXT; i++)
        r.tokens[i] = (int32_t)(random_next(&random) % (uint64_t)r.vocabulary);
    return r;
}

void rig_close(struct rig *r)
{
    session_close(r->session);
    pool_close(r->pool);
    synthetic_close(r->model);
}

struct table {
    float *logits;
    size_t vocabulary;
};

static struct table start_afresh(struct rig *r, int count)
{
    session_truncate(r->session, 0);
    session_reset_tallies(r->session);
    return (struct table){calloc((size_t)count * r->vocabulary, sizeof(float)), r->vocabulary};
}

static void keep(void *context, int index, const float *logits)
{
    struct table *t = context;
    memcpy(t->logits + index * t->vocabulary, logits, t->vocabulary * sizeof(float));
}

float *rig_decode(struct rig *r, int count)
{
    struct table t = start_afresh(r, count);
    struct error err = {0};
    for (int i = 0; i < count; i++) {
        cr_assert(session_decode(r->session, r->tokens[i], &err), "%s", err.message);
        keep(&t, i, session_logits(r->session));
    }
    return t.logits;
}

float *rig_score(struct rig *r, int count)
{
    struct table t = start_afresh(r, count);
    struct error err = {0};
    struct scoring scoring = {.logits = keep, .context = &t};
    cr_assert(session_score(r->session, r->tokens, count, &scoring, &err), "%s", err.message);
    return t.logits;
}

double relative_error(const float *got, const float *want, int count)
{
    double error = 0, size = 0;
    for (int i = 0; i < count; i++) {
        error += (double)(got[i] - want[i]) * (got[i] - want[i]);
        size += (double)want[i] * want[i];
    }
    return sqrt(error / size);
}
