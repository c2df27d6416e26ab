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
    struct state state;
    struct step step;
    float *mixed, *residual, *logits; /* the first is the residual after the mixer */
    uint8_t *saved;                   /* a layer's state */
    struct handoff handoff;
};

struct bench {
    struct comparison *comparison;
    const struct model *model;
    struct extremes most;
    struct error *err;
    struct side sides[2], *cpu, *gpu;
    float *input;
    struct route *routes;
    size_t count; /* of the step's residual */
    uint64_t random;
    double tolerance;
};

static bool side_open(struct bench *b, struct side *s, const struct gpu_job *job)
{
    const struct shape *shape = &job->model->shape;
    size_t batch = MAX(job->batch, MAX_DECODE_TOKENS), bytes = 0;
    for (int i = 0; i < shape->layers; i++)
        bytes += gpu_state_bytes(job, i);
    s->mixed = calloc(batch * shape->width, sizeof *s->mixed);
    s->residual = calloc(batch * shape->width, sizeof *s->residual);
    s->logits = calloc(batch * shape->vocabulary, sizeof *s->logits);
    s->saved = malloc(bytes + 1);
    s->state = (struct state){
        {job->kv, job->context, job->batch}, calloc(shape->layers, sizeof(uint8_t *)), 0};
    s->step.state = &s->state;
    s->step.marks = calloc(batch * shape->layers, b->most.units);
    s->step.routes = calloc(batch * shape->layers * b->most.experts_used + 1, sizeof(struct route));
    s->step.expert_tiers = calloc(shape->layers * b->most.experts + 1, 1);
    if (!s->mixed || !s->residual || !s->logits || !s->saved || !s->state.layers ||
        !s->step.marks || !s->step.routes || !s->step.expert_tiers)
        return fail_memory(b->err);
    uint8_t *memory = s->device->ops->state_memory(s->device, bytes, b->err);
    for (int i = 0; memory && i < shape->layers; memory += gpu_state_bytes(job, i++))
        s->state.layers[i] = memory;
    return memory;
}

static void side_close(struct side *s)
{
    if (s->device)
        s->device->ops->close(s->device);
    free(s->mixed);
    free(s->residual);
    free(s->logits);
    free(s->saved);
    free(s->state.layers);
    free(s->step.marks);
    free(s->step.routes);
    free((void *)s->step.expert_tiers);
}

static void start_step(struct bench *b, int position, int tokens, bool decoding)
{
    b->count = (size_t)tokens * b->model->shape.width;
    for (size_t i = 0; i < b->count; i++)
        b->input[i] = (float)(random_unit(&b->random) * 3 - 1.4);
    for (struct side *s = b->sides; s < b->sides + 2; s++) {
        s->step.position = position;
        s->step.tokens = tokens;
        s->step.decoding = decoding;
        s->step.dense_tokens = decoding ? 0 : tokens / 3;
        /* The devices draw different samples, so they audit nothing, or everything. */
        s->step.audit_share = decoding && tokens == 1;
        s->step.selectors = b->comparison->subject->selectors;
    }
}

static size_t mark_count(const struct bench *b)
{
    return (size_t)b->cpu->step.tokens * b->model->shape.layers * b->most.units;
}

static void side_load(const struct bench *b, struct side *s)
{
    memset(s->step.marks, 0, mark_count(b));
    s->device->ops->load(s->device, &s->step, b->input);
}

/* Leaves the device ready for its FFN. */
static bool side_mix(struct bench *b, struct side *s, int layer)
{
    struct device *d = s->device;
    side_load(b, s);
    d->ops->mix(d, layer);
    if (layer_units(&b->model->layers[layer])) {
        d->ops->select(d, layer);
        if (d->sharing)
            d->sharing->send(d, layer);
        else
            s->handoff = cpu_handoff(d);
        if (d->sharing && !d->sharing->collect(d, &s->handoff, b->err))
            return false;
    }
    return d->ops->store(d, s->mixed, b->err);
}

/* What a stage added. The residual itself would hide most of an error. */
static void take_away(const struct bench *b, float *out, const float *after, const float *before,
                      float scale)
{
    for (size_t i = 0; i < b->count; i++)
        out[i] = after[i] - scale * before[i];
}

static bool compare_mixers(struct bench *b, int layer)
{
    const struct layer *l = &b->model->layers[layer];
    for (struct side *s = b->sides; s < b->sides + 2; s++) {
        if (!side_mix(b, s, layer))
            return false;
        take_away(b, s->residual, s->mixed, b->input, layer_units(l) ? 1 : l->output_scale);
    }
    return l->mixer.kind == MIXER_NONE ||
           compare_values(b->comparison, "the mixer", b->gpu->residual, b->cpu->residual, b->count,
                          b->tolerance);
}

/* Gathers the GPU's. */
static bool compare_routes(struct bench *b, int layer)
{
    int used = b->model->layers[layer].experts.used;
    for (int pair = 0; pair < b->cpu->step.tokens * used; pair++) {
        int at =
            (pair / used * b->model->shape.layers + layer) * b->most.experts_used + pair % used;
        struct route got = b->gpu->step.routes[at], want = b->cpu->step.routes[at];
        b->routes[pair] = got;
        if (got.expert != want.expert)
            return fail(b->err, "%s: a token went to expert %d, not %d",
                        b->comparison->subject->description.name, got.expert, want.expert);
        if (!compare_values(b->comparison, "a route's weight", &got.weight, &want.weight, 1,
                            10 * b->tolerance))
            return false;
    }
    return true;
}

static bool compare_handoffs(struct bench *b, int layer)
{
    const struct handoff *got = &b->gpu->handoff, *want = &b->cpu->handoff;
    bool predicts = b->comparison->subject->description.selector == SELECTOR_PREDICTOR;
    size_t scores = (size_t)b->cpu->step.tokens * b->model->layers[layer].ffn.neurons;
    return compare_values(b->comparison, "the FFN's input", got->input, want->input, b->count,
                          b->tolerance) &&
           (!predicts || compare_values(b->comparison, "the scores", got->scores, want->scores,
                                        scores, b->tolerance)) &&
           compare_routes(b, layer);
}

/* The CPU takes the GPU's hand-off, and both compute all the neurons. */
static bool compare_ffn(struct bench *b, int layer)
{
    struct device *cpu = b->cpu->device, *gpu = b->gpu->device;
    const struct layer *l = &b->model->layers[layer];
    side_load(b, b->gpu);
    gpu->ops->mix(gpu, layer);
    gpu->ops->select(gpu, layer);
    gpu->ops->ffn(gpu, layer, true);
    struct handoff all = {b->gpu->handoff.input, b->gpu->handoff.scores, 0, b->routes};
    if (!cpu_assist(cpu, layer, &all, b->err))
        return false;
    for (struct side *s = b->sides; s < b->sides + 2; s++) {
        s->device->ops->add(s->device, layer, NULL);
        if (!s->device->ops->store(s->device, s->residual, b->err))
            return false;
        take_away(b, s->residual, s->residual, s->mixed, l->output_scale);
    }
    /* Only a neuron on the very edge of a threshold may be marked differently. It is then in one
     * sum and not in the other. */
    size_t tipped = 0;
    for (size_t i = 0; i < mark_count(b); i++)
        tipped += b->gpu->step.marks[i] != b->cpu->step.marks[i];
    if ((double)tipped > 1 + b->cpu->step.tokens * layer_offered_neurons(l) * b->tolerance / 2)
        return fail(b->err, "%s: %zu marks differ in a step of %d",
                    b->comparison->subject->description.name, tipped, b->cpu->step.tokens);
    return compare_values(b->comparison, "the FFN", b->gpu->residual, b->cpu->residual, b->count,
                          b->tolerance + (tipped ? 0.025 : 0));
}

static bool compare_head(struct bench *b)
{
    int first = b->cpu->step.tokens / 2, count = b->cpu->step.tokens - first;
    for (struct side *s = b->sides; s < b->sides + 2; s++) {
        side_load(b, s);
        if (!s->device->ops->head(s->device, first, count, s->logits, b->err))
            return false;
    }
    return compare_values(b->comparison, "the head", b->gpu->logits, b->cpu->logits,
                          (size_t)count * b->model->shape.vocabulary, b->tolerance);
}

/* Ends a step. The GPU goes on with the state that the CPU wrote, and if `both` the other way
 * round too, which shows that they lay it out alike. */
static bool pass_state(struct bench *b, int layer, bool both)
{
    size_t bytes = layer_state_bytes(&b->model->layers[layer], b->cpu->state.size);
    bool ok = true;
    for (struct side *s = b->sides; s < b->sides + 2; s++) {
        ok = ok &&
             s->device->ops->state_read(s->device, s->saved, s->state.layers[layer], bytes, b->err);
        s->state.copy ^= 1;
    }
    struct device *cpu = b->cpu->device, *gpu = b->gpu->device;
    return ok &&
           gpu->ops->state_write(gpu, b->gpu->state.layers[layer], b->cpu->saved, bytes, b->err) &&
           (!both ||
            cpu->ops->state_write(cpu, b->cpu->state.layers[layer], b->gpu->saved, bytes, b->err));
}

static bool compare_layer(struct bench *b, int layer)
{
    const struct gpu_case *c = &b->comparison->subject->description;
    bool ok = true, has_ffn = layer_units(&b->model->layers[layer]);
    /* The CPU alone reads the past. */
    for (int position = 0; ok && position < c->depth; position += c->batch) {
        start_step(b, position, MIN(c->batch, c->depth - position), false);
        ok = side_mix(b, b->cpu, layer) && pass_state(b, layer, false);
    }
    const int sizes[] = {c->batch, 1, 2, 3};
    for (int i = 0, position = c->depth; ok && i < 4; position += sizes[i++]) {
        start_step(b, position, sizes[i], i % 2);
        ok = compare_mixers(b, layer) &&
             (!has_ffn || (compare_handoffs(b, layer) && compare_ffn(b, layer))) &&
             (layer > 0 || compare_head(b)) && pass_state(b, layer, true);
    }
    return ok;
}

bool compare_stages(struct comparison *c)
{
    const struct gpu_job *job = &c->subject->job;
    struct session_options options = {
        .context = job->context, .batch = job->batch, .kv = job->kv, .pool = job->pool};
    struct bench b = {c, job->model, model_extremes(job->model), .err = &c->err};
    size_t batch = MAX(job->batch, MAX_DECODE_TOKENS);
    b.cpu = &b.sides[0];
    b.gpu = &b.sides[1];
    b.tolerance = compare_tolerance(c->subject);
    b.input = calloc(batch * job->model->shape.width, sizeof *b.input);
    b.routes = calloc(batch * b.most.experts_used + 1, sizeof *b.routes);
    bool ok =
        ((b.input && b.routes) || fail_memory(b.err)) &&
        (b.cpu->device = cpu_open(job->model, &options, b.err)) && side_open(&b, b.cpu, job) &&
        (b.gpu->device = gpu_device_open(c->gpu, job, NULL, b.err)) && side_open(&b, b.gpu, job);
    for (int layer = 0; ok && layer < job->model->shape.layers; layer++)
        ok = compare_layer(&b, layer);
    side_close(b.cpu);
    side_close(b.gpu);
    free(b.input);
    free(b.routes);
    return ok;
}
