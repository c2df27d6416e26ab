/* Drives the two devices stage by stage. Each stage gets the same input on both, so an error shows
 * where it is made. */
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/cpu/device.h"
#include "engine/run/session.h"
#include "tests/gpu/compare.h"

struct side {
    struct device *device;
    struct step step;
    float *residual, *logits;
    uint8_t *cache;
    struct handoff handoff;
};

struct bench {
    struct comparison *comparison;
    const struct shape *shape;
    struct error *err;
    struct side cpu, gpu;
    float *input;
    size_t count; /* of the step's residual */
    uint64_t random;
    double tolerance;
};

static bool side_open(struct side *s, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    size_t batch = job->batch;
    s->residual = calloc(batch * shape->width, sizeof *s->residual);
    s->logits = calloc(batch * shape->vocabulary, sizeof *s->logits);
    s->cache = calloc(shape->kv_heads, kv_head_bytes(job->kv, shape->head_dim, job->context));
    s->step.tallies = calloc(shape->layers, sizeof *s->step.tallies);
    s->step.marks = calloc(batch * shape->layers, shape->neurons);
    return s->residual && s->logits && s->cache && s->step.tallies && s->step.marks;
}

static void side_close(struct side *s)
{
    if (s->device)
        s->device->ops->close(s->device);
    free(s->residual);
    free(s->logits);
    free(s->cache);
    free(s->step.tallies);
    free(s->step.marks);
}

static void start_step(struct bench *b, int position, int tokens, float audit_share)
{
    b->count = (size_t)tokens * b->shape->width;
    for (size_t i = 0; i < b->count; i++)
        b->input[i] = (float)(random_unit(&b->random) * 3 - 1.4);
    for (struct side *s = &b->cpu; s; s = s == &b->cpu ? &b->gpu : NULL) {
        s->step.position = position;
        s->step.tokens = tokens;
        s->step.dense_tokens = tokens / 3;
        s->step.audit_share = audit_share;
        s->step.selectors = b->comparison->subject->selectors;
    }
}

static void side_load(const struct bench *b, struct side *s, const float *residual)
{
    memset(s->step.tallies, 0, b->shape->layers * sizeof *s->step.tallies);
    memset(s->step.marks, 0, (size_t)s->step.tokens * b->shape->layers * b->shape->neurons);
    s->device->ops->load(s->device, &s->step, residual);
}

static bool side_attend(struct bench *b, struct side *s, int layer)
{
    const struct device_ops *ops = s->device->ops;
    side_load(b, s, b->input);
    ops->attention(s->device, layer);
    ops->select(s->device, layer);
    ops->send(s->device, layer);
    return ops->collect(s->device, &s->handoff, b->err) &&
           ops->store(s->device, s->residual, b->err);
}

/* Compares what a stage added, since the residual itself would hide most of an error. */
static bool compare_additions(struct bench *b, const char *what, double tolerance)
{
    for (size_t i = 0; i < b->count; i++) {
        b->cpu.residual[i] -= b->input[i];
        b->gpu.residual[i] -= b->input[i];
    }
    return compare_values(b->comparison, what, b->gpu.residual, b->cpu.residual, b->count,
                          tolerance);
}

static bool compare_handoffs(struct bench *b)
{
    const struct handoff *got = &b->gpu.handoff, *want = &b->cpu.handoff;
    bool predicts = b->comparison->subject->description.selector == SELECTOR_PREDICTOR;
    size_t scores = (size_t)b->cpu.step.tokens * (predicts ? b->shape->neurons : b->shape->experts);
    return compare_values(b->comparison, "the FFN's input", got->input, want->input, b->count,
                          b->tolerance) &&
           (!scores || compare_values(b->comparison, "the scores", got->scores, want->scores,
                                      scores, b->tolerance));
}

static bool compare_count(struct bench *b, const char *what, uint64_t got, uint64_t want,
                          uint64_t slack)
{
    return MAX(got, want) - MIN(got, want) <= slack ||
           fail(b->err, "%s: %s is %llu, not %llu, in a step of %d",
                b->comparison->subject->description.name, what, (unsigned long long)got,
                (unsigned long long)want, b->cpu.step.tokens);
}

static uint64_t count_tipped(const struct bench *b)
{
    size_t marks = (size_t)b->cpu.step.tokens * b->shape->layers * b->shape->neurons;
    uint64_t tipped = 0;
    for (size_t i = 0; i < marks; i++)
        tipped += b->gpu.step.marks[i] != b->cpu.step.marks[i];
    return tipped;
}

/* Only a neuron on the very edge of a threshold may be marked differently, and the tallies may
 * differ by no more than those. */
static bool compare_books(struct bench *b, int layer)
{
    const struct tally *got = &b->gpu.step.tallies[layer], *want = &b->cpu.step.tallies[layer];
    uint64_t tipped = count_tipped(b);
    uint64_t edge = 1 + (uint64_t)((double)want->offered * b->tolerance / 2);
#define COUNT(name, slack) compare_count(b, "the tally of " #name, got->name, want->name, slack)
    return compare_count(b, "the number of wrong marks", tipped, 0, edge) && COUNT(tokens, 0) &&
           COUNT(offered, 0) && COUNT(chosen, tipped) && COUNT(added, edge) && COUNT(hits, edge) &&
           COUNT(dropped, edge) && COUNT(unseen, tipped) && COUNT(audited, tipped) &&
           COUNT(audited_fired, tipped) &&
           COUNT(bytes, (tipped * 3 + edge) * 2 * b->shape->width) &&
           compare_count(b, "the GPU's share", got->gpu_chosen, got->chosen, 0);
#undef COUNT
}

/* The CPU takes the GPU's hand-off, and both compute all the neurons. */
static bool compare_ffn(struct bench *b, int layer)
{
    struct device *cpu = b->cpu.device, *gpu = b->gpu.device;
    side_load(b, &b->gpu, b->input);
    gpu->ops->attention(gpu, layer);
    gpu->ops->select(gpu, layer);
    gpu->ops->ffn(gpu, layer, 0, b->shape->neurons);
    gpu->ops->add(gpu, layer, NULL);
    for (size_t i = 0; i < b->count; i++)
        b->input[i] += b->gpu.residual[i];
    side_load(b, &b->cpu, b->input);
    if (!cpu->ops->assist(cpu, layer, &b->gpu.handoff, 0, b->shape->neurons, b->err))
        return false;
    cpu->ops->add(cpu, layer, NULL);
    if (!cpu->ops->store(cpu, b->cpu.residual, b->err) ||
        !gpu->ops->store(gpu, b->gpu.residual, b->err))
        return false;
    /* A neuron that tipped is then in one sum and not in the other. */
    bool tipped =
        count_tipped(b) || b->gpu.step.tallies[layer].added != b->cpu.step.tallies[layer].added;
    return compare_books(b, layer) &&
           compare_additions(b, "the FFN", b->tolerance + (tipped ? 0.025 : 0));
}

static bool compare_head(struct bench *b)
{
    int first = b->cpu.step.tokens / 2, count = b->cpu.step.tokens - first;
    for (struct side *s = &b->cpu; s; s = s == &b->cpu ? &b->gpu : NULL) {
        side_load(b, s, b->input);
        if (!s->device->ops->head(s->device, first, count, s->logits, b->err))
            return false;
    }
    return compare_values(b->comparison, "the head", b->gpu.logits, b->cpu.logits,
                          (size_t)count * b->shape->vocabulary, b->tolerance);
}

/* Each goes on with the cache that the other wrote, which shows that they lay it out alike. */
static bool swap_caches(struct bench *b, int layer, int positions)
{
    struct device *cpu = b->cpu.device, *gpu = b->gpu.device;
    return cpu->ops->kv_save(cpu, layer, positions, b->cpu.cache, b->err) &&
           gpu->ops->kv_save(gpu, layer, positions, b->gpu.cache, b->err) &&
           cpu->ops->kv_restore(cpu, layer, positions, b->gpu.cache, b->err) &&
           gpu->ops->kv_restore(gpu, layer, positions, b->cpu.cache, b->err);
}

/* The CPU alone reads the past, and both get a copy. */
static bool share_past(struct bench *b, int layer)
{
    const struct gpu_case *c = &b->comparison->subject->description;
    struct device *cpu = b->cpu.device, *gpu = b->gpu.device;
    for (int position = 0; position < c->depth; position += c->batch) {
        start_step(b, position, MIN(c->batch, c->depth - position), 0);
        side_load(b, &b->cpu, b->input);
        cpu->ops->attention(cpu, layer);
    }
    return cpu->ops->kv_save(cpu, layer, c->depth, b->cpu.cache, b->err) &&
           gpu->ops->kv_restore(gpu, layer, c->depth, b->cpu.cache, b->err);
}

static bool compare_layer(struct bench *b, int layer)
{
    const struct gpu_case *c = &b->comparison->subject->description;
    const int sizes[] = {c->batch, 1, 2, 1};
    bool ok = share_past(b, layer);
    for (int i = 0, position = c->depth; ok && i < 4; position += sizes[i++]) {
        /* The devices draw different samples, so they audit nothing, or everything. */
        start_step(b, position, sizes[i], i == 3);
        ok = side_attend(b, &b->cpu, layer) && side_attend(b, &b->gpu, layer) &&
             compare_additions(b, "attention", b->tolerance) && compare_handoffs(b) &&
             compare_ffn(b, layer) && (layer > 0 || compare_head(b)) &&
             swap_caches(b, layer, position + sizes[i]);
    }
    return ok;
}

bool compare_stages(struct comparison *c)
{
    const struct gpu_job *job = &c->subject->job;
    struct session_options options = {
        .context = job->context, .batch = job->batch, .kv = job->kv, .pool = job->pool};
    struct bench b = {.comparison = c, .shape = &job->model->shape, .err = &c->err};
    b.tolerance = compare_tolerance(c->subject);
    b.input = calloc((size_t)job->batch * b.shape->width, sizeof *b.input);
    bool ok = (b.input && side_open(&b.cpu, job) && side_open(&b.gpu, job)) || fail_memory(b.err);
    ok = ok && (b.cpu.device = cpu_open(job->model, &options, b.err)) &&
         (b.gpu.device = gpu_device_open(c->gpu, job, NULL, b.err));
    for (int layer = 0; ok && layer < b.shape->layers; layer++)
        ok = compare_layer(&b, layer);
    side_close(&b.cpu);
    side_close(&b.gpu);
    free(b.input);
    return ok;
}
