/* Waits: none is missing, and none keeps the devices from working at the same time.
 * tests/gpu/remove_waits.py takes each wait out of the source in turn, and these must then fail. */
#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <string.h>

#include "engine/base/buffer.h"
#include "engine/cpu/device.h"
#include "engine/run/session.h"
#include "tests/unit/cuda/rig.h"

enum { TOKENS = 4, WIDTH = 32, VALUES = TOKENS * WIDTH };

static void run_layers(struct device *d, const struct subject *s)
{
    for (int layer = 0; layer < s->model->shape.layers; layer++) {
        d->ops->mix(d, layer);
        d->ops->select(d, layer);
        d->ops->ffn(d, layer, true);
        d->ops->add(d, layer, NULL);
    }
}

/* Queues all that it can before it asks for anything, and leaves work behind when it closes. */
static bool hurry(struct device *d, const struct subject *s, float *results, struct error *err)
{
    static const uint8_t empty_cache[1024];
    float inputs[2][VALUES];
    for (int i = 0; i < 2 * VALUES; i++)
        inputs[i / VALUES][i % VALUES] = (float)(i * i % 23) / 7 - 1.5F;
    struct step steps[3] = {0};
    struct state *state = rig_state(d, &s->job);
    bool ok = true, keeps_cache = !s->job.one_layer_at_a_time;
    for (int i = 0; i < 3; i++) {
        steps[i] = (struct step){.position = keeps_cache ? i * TOKENS : 0,
                                 .tokens = TOKENS,
                                 .state = state,
                                 .selectors = s->selectors};
        d->ops->load(d, &steps[i], inputs[i % 2]);
        run_layers(d, s);
        if (i == 1 && keeps_cache)
            ok = ok &&
                 d->ops->state_write(d, state->layers[1], empty_cache, sizeof empty_cache, err);
        if (i > 0)
            ok = ok && d->ops->store(d, results + (i - 1) * VALUES, err);
    }
    run_layers(d, s);
    d->ops->close(d);
    return ok;
}

static bool compare_hurrying(struct comparison *c)
{
    const struct gpu_job *job = &c->subject->job;
    struct session_options options = {.context = job->context, .batch = TOKENS, .pool = job->pool};
    float want[2 * VALUES], got[2 * VALUES];
    struct device *d = cpu_open(job->model, &options, &c->err);
    return d && hurry(d, c->subject, want, &c->err) &&
           (d = gpu_device_open(c->gpu, job, NULL, &c->err)) &&
           hurry(d, c->subject, got, &c->err) &&
           compare_values(c, "hurried work", got, want, COUNT_OF(got), 1e-3);
}

/* Every kind of traffic, in both of the emulator's orders. Streaming has so many waits that it
 * would hide the lack of another, so some runs have everything on the card. */
static bool all_traffic_agrees(struct gpu *g, struct error *err)
{
    bool ok = true;
    for (int i = 0; ok && i < 8; i++) {
        bool streams = i < 4;
        struct gpu_case description = rig_tiny_case();
        description.spec.neurons = 1024; /* enough to go round the pinned buffers */
        description.selector = streams && i & 2 ? SELECTOR_PREDICTOR : SELECTOR_GATE;
        description.guest_selectors = streams;
        rig_emulator()->reversed = i & 1;
        struct comparison c = {.gpu = g, .subject = rig_subject(description)};
        c.subject->job.one_layer_at_a_time = !streams && i & 2;
        subject_place(c.subject, 0, streams ? 0.25 : 1, true);
        ok = compare_hurrying(&c) && (i >= 2 || compare_passes(&c));
        *err = c.err;
        subject_close(c.subject);
    }
    return ok;
}

Test(ordering, queued_work_gives_the_same_results)
{
    struct gpu *g = rig_gpu();
    struct error err;
    cr_expect(all_traffic_agrees(g, &err), "%s", err.message);
    rig_close(g);
}

/* A copy must wait for the step that still reads its slot, and the next step for the copy. */
static bool move_between_steps(struct device *d, const struct subject *s, float *results,
                               struct error *err)
{
    float input[VALUES];
    for (int i = 0; i < VALUES; i++)
        input[i] = (float)(i * i % 23) / 7 - 1.5F;
    struct step step = {
        .tokens = TOKENS, .state = rig_state(d, &s->job), .expert_tiers = (uint8_t[8]){0}};
    bool ok = true;
    for (int i = 0; ok && i < 2; i++) {
        d->ops->load(d, &step, input);
        run_layers(d, s);
        if (d->sharing && i == 0)
            d->sharing->move_expert(d, 0, 0, 3);
        ok = (i == 1 || d->ops->store(d, results, err)) &&
             (!d->sharing || d->sharing->finish_moves(d, err));
    }
    ok = ok && d->ops->store(d, results + VALUES, err);
    d->ops->close(d);
    return ok;
}

Test(ordering, experts_are_read_neither_too_late_nor_too_soon)
{
    struct gpu_case description = rig_tiny_case();
    description.spec.shape.layers = 1;
    description.spec.experts = description.spec.experts_used = 4;
    struct comparison c = {.gpu = rig_gpu(), .subject = rig_subject(description)};
    const struct gpu_job *job = &c.subject->job;
    struct session_options options = {.context = job->context, .batch = TOKENS, .pool = job->pool};
    float want[2 * VALUES], got[2 * VALUES];
    cr_assert(move_between_steps(cpu_open(job->model, &options, &c.err), c.subject, want, &c.err));
    subject_place(c.subject, 0, 0.5, true);
    for (int order = 0; order < 2; order++) {
        rig_emulator()->reversed = order;
        struct device *d = gpu_device_open(c.gpu, job, NULL, &c.err);
        cr_expect(d && move_between_steps(d, c.subject, got, &c.err) &&
                      compare_values(&c, "a moved expert", got, want, COUNT_OF(got), 1e-3),
                  "%s", c.err.message);
    }
    subject_close(c.subject);
    rig_close(c.gpu);
}

static void expect_needed(const char *wait)
{
    struct gpu *g = rig_gpu();
    struct error err;
    cr_redirect_stderr();
    rig_emulator()->ignored_wait = wait;
    cr_expect_not(all_traffic_agrees(g, &err));
    cr_expect(strstr(err.message, "differs"), "%s", err.message);
    gpu_close(g);
}

Test(ordering, results_are_wrong_without_waits_for_events)
{
    expect_needed("cuEventSynchronize");
}

Test(ordering, results_are_wrong_without_waits_between_streams)
{
    expect_needed("cuStreamWaitEvent");
}

/* The GPU as a session sees it, with a look at its queue on either side of the CPU's part. */
static struct {
    struct device_ops ops;
    struct sharing_ops sharing;
    const struct device_ops *real;
    const struct sharing_ops *real_sharing;
    uint64_t ffn_launches;
    int hybrid_steps;
} spy;

static void spy_ffn(struct device *d, int layer, bool all)
{
    uint64_t before = rig_emulator()->launches;
    spy.real->ffn(d, layer, all);
    spy.ffn_launches = rig_emulator()->launches - before;
}

static bool spy_collect(struct device *d, struct handoff *out, struct error *err)
{
    bool ok = spy.real_sharing->collect(d, out, err);
    cr_expect_gt(spy.ffn_launches, 0, "the GPU's neurons are not queued when the CPU starts");
    return ok;
}

static void spy_add(struct device *d, int layer, const float *partial)
{
    if (partial) {
        cr_expect_eq((uint64_t)rig_emulator()->unfinished_launches, spy.ffn_launches,
                     "the CPU waited for the GPU's neurons");
        spy.hybrid_steps++;
    }
    spy.ffn_launches = 0;
    spy.real->add(d, layer, partial);
}

static struct session *open_spied_session(struct gpu *g, const struct subject *s, struct device **d)
{
    struct error err;
    cr_assert(*d = gpu_device_open(g, &s->job, NULL, &err), "%s", err.message);
    spy.real = (*d)->ops;
    spy.ops = *spy.real;
    spy.ops.ffn = spy_ffn;
    spy.ops.add = spy_add;
    (*d)->ops = &spy.ops;
    spy.real_sharing = (*d)->sharing;
    spy.sharing = *spy.real_sharing;
    spy.sharing.collect = spy_collect;
    (*d)->sharing = &spy.sharing;
    return rig_session(*d, s);
}

Test(ordering, both_devices_work_at_once_with_one_hand_off_a_layer)
{
    struct gpu *g = rig_gpu();
    struct subject *s = rig_subject(rig_tiny_case());
    subject_place(s, 0, 0.5, true);
    struct device *d;
    struct session *session = open_spied_session(g, s, &d);
    struct error err;
    cr_assert(session_sync(session, (int32_t[]){1, 2, 3}, 3, NULL, &err), "%s", err.message);
    uint64_t before = rig_emulator()->launches;
    cr_assert(session_try(session, (int32_t[]){4, 5, 6}, 3, &err), "%s", err.message);
    session_accept(session);
    cr_expect_eq(spy.hybrid_steps, 2 * 2);
    /* Seven launches and a hand-off for each layer, the first norm, and the head. */
    cr_expect_eq(rig_emulator()->launches - before, 2 * 8 + 2);

    const struct tally *t = &session_tallies(session)[1];
    cr_expect(t->tokens == 1 && t->chosen == 128 && t->gpu_chosen == 64);
    cr_expect(t->gpu_seconds > 0 && t->gpu_seconds < 600 && t->cpu_seconds > 0);
    session_close(session);
    d->ops->close(d);
    subject_close(s);
    rig_close(g);
}

Test(ordering, a_long_prompt_streams_cold_weights_behind_the_work)
{
    struct gpu *g = rig_gpu();
    struct gpu_case description = rig_tiny_case();
    description.batch = 40;
    struct subject *s = rig_subject(description);
    subject_place(s, 0, 0.25, true);
    struct device *d;
    struct session *session = open_spied_session(g, s, &d);
    struct emulator *emulator = rig_emulator();
    emulator->reversed = true; /* so that a copy runs as early as it may */
    emulator->uploaded_bytes = emulator->overlapped_bytes = 0;
    struct error err;
    cr_assert(session_sync(session, (int32_t[40]){1}, 40, NULL, &err), "%s", err.message);
    uint64_t cold = 2 * gpu_neuron_bytes(&s->job, 0, 96), residual = sizeof(float[40][WIDTH]);
    cr_expect_eq(spy.hybrid_steps, 0);
    cr_expect_eq(emulator->uploaded_bytes, cold + residual);
    cr_expect_eq(emulator->overlapped_bytes, cold);
    session_close(session);
    d->ops->close(d);
    subject_close(s);
    rig_close(g);
}
