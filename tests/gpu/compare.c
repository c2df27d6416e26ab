#include "tests/gpu/compare.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/run/session.h"

enum { DECODED = 3, SCORED = 4, TAPS = TAP_HEAD_INPUT };

bool compare_values(struct comparison *c, const char *what, const float *got, const float *want,
                    size_t count, double tolerance)
{
    double error = 0, size = 0;
    for (size_t i = 0; i < count; i++) {
        error += ((double)got[i] - want[i]) * ((double)got[i] - want[i]);
        size += (double)want[i] * want[i];
    }
    double difference = sqrt(error / size);
    c->worst = fmax(c->worst, difference / tolerance);
    return difference <= tolerance ||
           fail(&c->err, "%s: %s differs by %.3g, and may by %.3g", c->subject->description.name,
                what, difference, tolerance);
}

/* With f16 weights the devices differ by the order of their sums, and by the few keys and values
 * that this rounds to the neighbouring half or byte. With integers the CPU also rounds to 8 bits
 * what it multiplies by, which costs up to 2%. In a batch it rounds weights with split scales
 * too, which tips some choices. */
double compare_tolerance(const struct subject *s)
{
    const struct gpu_case *c = &s->description;
    if (c->spec.mixed_types || weight_formats[c->spec.type].scaling == SCALING_SPLIT)
        return 0.05;
    return c->spec.type != WEIGHT_F16 ? 0.035 : c->kv == KV_Q8 ? 2e-3 : 3e-4;
}

static struct session *open_session(struct comparison *c, struct device *gpu)
{
    const struct gpu_job *job = &c->subject->job;
    struct session_options options = {.context = job->context,
                                      .batch = job->batch,
                                      .kv = job->kv,
                                      .pool = job->pool,
                                      .placement = gpu ? job->placement : NULL,
                                      .gpu = gpu};
    return session_open(job->model, &options, &c->err);
}

static int32_t *make_tokens(const struct subject *s)
{
    int32_t *tokens = calloc(s->job.context, sizeof *tokens);
    for (int i = 0; tokens && i < s->job.context; i++)
        tokens[i] = (i * 89 + i / 7) % s->model->shape.vocabulary;
    return tokens;
}

/* Selectors that choose every neuron, or none, by turns. Sparse activations make that choice
 * themselves, and a neuron that rounding tips over is then next to zero. */
static struct selector *make_steady_selectors(const struct subject *s)
{
    int layers = s->model->shape.layers;
    struct selector *steady = calloc(layers, sizeof *steady);
    for (int i = 0; steady && i < layers; i++) {
        steady[i] = s->selectors[i];
        steady[i].down_threshold = 0;
        steady[i].threshold = steady[i].kind == SELECTOR_GATE ? 0 : i % 3 == 2 ? 1e9F : -1e9F;
    }
    return steady;
}

struct record {
    float *logits;
    size_t count, vocabulary;
};

static void keep_logits(void *context, int index, const float *logits)
{
    (void)index;
    struct record *r = context;
    memcpy(r->logits + r->count, logits, r->vocabulary * sizeof *logits);
    r->count += r->vocabulary;
}

static bool converse(struct comparison *c, struct device *gpu, struct record *r)
{
    const struct subject *s = c->subject;
    int prompt = s->description.depth + s->description.batch;
    struct session *session = open_session(c, gpu);
    struct selector *selectors = make_steady_selectors(s);
    int32_t *tokens = make_tokens(s);
    bool ok = session && ((selectors && tokens && r->logits) || fail_memory(&c->err));
    if (ok)
        session_set_selectors(session, selectors);
    for (int i = 0; ok && i <= DECODED; i++) {
        ok = i ? session_decode(session, tokens[prompt + i], &c->err)
               : session_sync(session, tokens, prompt, NULL, &c->err);
        if (ok)
            keep_logits(r, 0, session_logits(session));
    }
    struct scoring scoring = {.dense_tokens = 1, .logits = keep_logits, .context = r};
    ok = ok && session_score(session, tokens, SCORED + 1, &scoring, &c->err);
    session_close(session);
    free(selectors);
    free(tokens);
    return ok;
}

bool compare_passes(struct comparison *c)
{
    size_t vocabulary = c->subject->model->shape.vocabulary;
    size_t count = (1 + DECODED + SCORED) * vocabulary;
    struct record cpu = {calloc(count, sizeof(float)), 0, vocabulary};
    struct record split = {calloc(count, sizeof(float)), 0, vocabulary};
    struct device *gpu = gpu_device_open(c->gpu, &c->subject->job, NULL, &c->err);
    bool ok = gpu && converse(c, NULL, &cpu) && converse(c, gpu, &split) &&
              compare_values(c, "a whole pass", split.logits, cpu.logits, count,
                             3 * compare_tolerance(c->subject));
    if (gpu)
        gpu->ops->close(gpu);
    free(cpu.logits);
    free(split.logits);
    return ok;
}

/* Experts move, so a run that must repeat needs a device of its own. */
static bool run_afresh(struct comparison *c,
                       bool (*run)(struct comparison *, struct device *, struct record *),
                       float *logits)
{
    struct device *gpu = gpu_device_open(c->gpu, &c->subject->job, NULL, &c->err);
    bool ok = gpu && run(c, gpu, &(struct record){logits, 0, c->subject->model->shape.vocabulary});
    if (gpu)
        gpu->ops->close(gpu);
    return ok;
}

bool compare_repeats(struct comparison *c, int times, void (*between)(void))
{
    size_t bytes = (1 + DECODED + SCORED) * sizeof(float) * c->subject->model->shape.vocabulary;
    float *first = malloc(bytes), *later = malloc(bytes);
    bool ok = run_afresh(c, converse, first);
    for (int i = 1; ok && i < times; i++) {
        if (between)
            between();
        ok = run_afresh(c, converse, later) &&
             (memcmp((void *)first, (void *)later, bytes) == 0 ||
              fail(&c->err, "%s: the same pass gave other bits", c->subject->description.name));
    }
    free(first);
    free(later);
    return ok;
}

enum { STEPPED = 16 };

/* Each step is {tried, accepted}. The tokens that are not accepted are wrong ones. */
static bool step_through(struct comparison *c, struct device *gpu, const int (*steps)[2],
                         struct record *r)
{
    const struct subject *s = c->subject;
    int at = s->description.depth;
    struct session *session = open_session(c, gpu);
    int32_t *tokens = make_tokens(s);
    bool ok = session && ((tokens && r->logits) || fail_memory(&c->err)) &&
              session_sync(session, tokens, at, NULL, &c->err);
    if (ok)
        session_set_selectors(session, s->selectors);
    for (int i = 0; ok && r->count < STEPPED * r->vocabulary; i++) {
        int tried = MIN(steps ? steps[i % 3][0] : 1, session_room(session));
        int accepted =
            MIN(MIN(steps ? steps[i % 3][1] : 1, tried), STEPPED - (at - s->description.depth));
        int32_t guesses[MAX_DECODE_TOKENS] = {0};
        memcpy(guesses, tokens + at, accepted * sizeof *guesses);
        const float *logits = session_try(session, guesses, tried, &c->err);
        for (int t = 0; (ok = logits) && t < accepted; t++, at++) {
            keep_logits(r, 0, logits + t * r->vocabulary);
            session_accept(session);
        }
    }
    session_close(session);
    free(tokens);
    return ok;
}

static bool step_alone(struct comparison *c, struct device *gpu, struct record *r)
{
    return step_through(c, gpu, NULL, r);
}

static bool step_together(struct comparison *c, struct device *gpu, struct record *r)
{
    static const int steps[][2] = {
        {3, 1}, {MAX_DECODE_TOKENS, MAX_DECODE_TOKENS}, {MAX_DECODE_TOKENS, 5}};
    return step_through(c, gpu, steps, r);
}

bool compare_steps(struct comparison *c)
{
    size_t bytes = STEPPED * sizeof(float) * c->subject->model->shape.vocabulary;
    float *alone = malloc(bytes), *together = malloc(bytes);
    bool ok = run_afresh(c, step_alone, alone) && run_afresh(c, step_together, together) &&
              (memcmp((void *)alone, (void *)together, bytes) == 0 ||
               fail(&c->err, "%s: steps of several tokens gave other bits",
                    c->subject->description.name));
    free(alone);
    free(together);
    return ok;
}

/* All that preparation learns from a run of layers. */
struct notes {
    const struct model *model;
    struct buffer taps[TAPS], marks, residuals, cosines; /* floats */
};

static void note_tap(void *context, enum tap tap, int layer, const float *values, size_t stride,
                     int tokens)
{
    struct notes *n = context;
    const struct layer *l = &n->model->layers[layer];
    const struct mixer *m = &l->mixer;
    int mix =
        m->attention.heads * m->attention.head_dim + m->recurrence.heads * m->recurrence.value_dim;
    int width = tap >= TAP_GATE && tap <= TAP_NEURONS ? l->ffn.neurons
                : tap == TAP_MIXER_MIX                ? mix
                                                      : n->model->shape.width;
    for (int token = 0; token < tokens; token++)
        buffer_append(&n->taps[tap], values + token * stride, width * sizeof *values);
}

static void note_marks(void *context, int index, const uint8_t *marks)
{
    (void)index;
    struct notes *n = context;
    for (int i = n->model->shape.layers * model_extremes(n->model).units; i--;)
        buffer_append(&n->marks, &(float){marks[i] & ~MARK_IN_VRAM}, sizeof(float));
}

static bool observe(struct comparison *c, struct device *gpu, struct notes *n)
{
    const struct subject *s = c->subject;
    int count = s->description.batch + 3;
    struct session *session = open_session(c, gpu);
    int32_t *tokens = make_tokens(s);
    float *residual = calloc((size_t)count * n->model->shape.width, sizeof *residual);
    struct scoring scoring = {.dense_tokens = 1,
                              .compare_outputs = true,
                              .observer = &(struct observer){note_tap, n},
                              .marks = note_marks,
                              .context = n};
    bool ok = session && ((tokens && residual) || fail_memory(&c->err));
    if (ok)
        session_set_selectors(session, s->selectors);
    /* Every layer reads the embeddings, so that a tipped choice does not spread. */
    for (int layer = 0; ok && layer < n->model->shape.layers; layer++) {
        ok = session_embed(session, tokens, count, residual, &c->err) &&
             session_run_layer(session, layer, tokens, residual, count, &scoring, &c->err);
        const struct tally *t = &session_tallies(session)[layer];
        float cosines[] = {(float)t->cosine_sum, (float)t->cosine_tokens};
        buffer_append(&n->cosines, cosines, sizeof cosines);
        buffer_append(&n->residuals, residual,
                      (size_t)count * n->model->shape.width * sizeof *residual);
    }
    session_close(session);
    free(tokens);
    free(residual);
    return ok;
}

static bool compare_notes(struct comparison *c, const char *what, struct buffer *got,
                          struct buffer *want, double tolerance)
{
    if (got->size != want->size)
        return fail(&c->err, "%s: %s has %zu bytes, not %zu", c->subject->description.name, what,
                    got->size, want->size);
    return !want->size || compare_values(c, what, (float *)got->data, (float *)want->data,
                                         want->size / sizeof(float), tolerance);
}

static void notes_free(struct notes *n)
{
    for (int tap = 0; tap < TAPS; tap++)
        buffer_free(&n->taps[tap]);
    buffer_free(&n->marks);
    buffer_free(&n->residuals);
    buffer_free(&n->cosines);
}

bool compare_observations(struct comparison *c)
{
    static const char *const names[TAPS] = {
        "the mixer's input", "its mix",         "the FFN's input", "gate", "up",
        "the neurons",       "the FFN's output"};
    /* One choice in ten thousand may tip, which moves a sum by 1% and the marks by as much. */
    double exact = 3 * compare_tolerance(c->subject), chosen = exact + 0.02;
    struct notes cpu = {.model = c->subject->model}, seen = cpu;
    struct device *gpu = gpu_device_open(c->gpu, &c->subject->job, NULL, &c->err);
    bool ok = gpu && observe(c, NULL, &cpu) && observe(c, gpu, &seen);
    for (int tap = 0; ok && tap < TAPS; tap++)
        ok = compare_notes(c, names[tap], &seen.taps[tap], &cpu.taps[tap],
                           tap == TAP_FFN_OUTPUT ? chosen : exact);
    ok = ok && compare_notes(c, "the residual", &seen.residuals, &cpu.residuals, chosen) &&
         compare_notes(c, "the marks", &seen.marks, &cpu.marks, 2 * chosen) &&
         compare_notes(c, "the cosine", &seen.cosines, &cpu.cosines, exact);
    if (gpu)
        gpu->ops->close(gpu);
    notes_free(&cpu);
    notes_free(&seen);
    return ok;
}
