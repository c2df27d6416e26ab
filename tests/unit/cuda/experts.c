/* What a prompt costs a mixture in launches and in bytes, and what a token costs in read-backs. */
#include "engine/base/buffer.h"
#include "tests/unit/cuda/rig.h"

enum { TOKENS = 40, EXPERT_NEURONS = 32, ROUTER_BIAS = 30 };

static struct subject *mixture(int experts, int used, double share)
{
    struct gpu_case c = rig_tiny_case();
    c.spec.shape.layers = 1;
    c.spec.shape.width = 64;
    c.spec.experts = experts;
    c.spec.experts_used = used;
    c.spec.neurons = experts * EXPERT_NEURONS;
    c.spec.biases = true;
    c.batch = TOKENS;
    struct subject *s = rig_subject(c);
    subject_place(s, 0, share, true);
    return s;
}

struct traffic {
    uint64_t launches, bytes;
    int tokens[64]; /* that went to each expert */
    int used;
};

static void count_routes(void *context, int index, const struct route *routes)
{
    (void)index;
    struct traffic *t = context;
    for (int i = 0; i < t->used; i++)
        t->tokens[routes[i].expert]++;
}

static struct traffic read_prompt(struct gpu *g, struct subject *s, const struct observer *observer)
{
    struct error err;
    struct device *d = gpu_device_open(g, &s->job, NULL, &err);
    cr_assert(d, "%s", err.message);
    struct session *session = rig_session(d, s);
    struct emulator *e = rig_emulator();
    struct traffic t = {.used = s->description.spec.experts_used};
    struct scoring scoring = {
        .dense_tokens = TOKENS, .observer = observer, .routes = count_routes, .context = &t};
    int32_t tokens[TOKENS];
    for (int i = 0; i < TOKENS; i++)
        tokens[i] = i;
    e->launches = e->uploaded_bytes = 0;
    cr_assert(session_score(session, tokens, TOKENS, &scoring, &err), "%s", err.message);
    t.launches = e->launches;
    t.bytes = e->uploaded_bytes;
    session_close(session);
    d->ops->close(d);
    return t;
}

Test(experts, launches_for_a_prompt_do_not_grow_with_their_number)
{
    struct gpu *g = rig_gpu();
    for (int halves = 0; halves <= 2; halves++) {
        uint64_t launches[2];
        for (int i = 0; i < 2; i++) {
            int experts = i ? 48 : 16;
            struct subject *s = mixture(experts, experts, halves / 2.0);
            launches[i] = read_prompt(g, s, NULL).launches;
            subject_close(s);
        }
        cr_expect_eq(launches[1], launches[0], "with %d halves in VRAM", halves);
    }
    rig_close(g);
}

static void see_nothing(void *context, enum tap tap, int layer, const float *values, size_t stride,
                        int tokens)
{
    (void)context, (void)tap, (void)layer, (void)values, (void)stride, (void)tokens;
}

/* Under an observer the card computes every expert that is routed at all. */
Test(experts, a_prompt_sends_only_those_that_enough_of_its_tokens_use)
{
    struct gpu *g = rig_gpu();
    struct subject *s = mixture(32, 4, 0.25);
    float *bias = (float *)s->model->layers->experts.router.bias;
    bias[1] = bias[12] = bias[27] = ROUTER_BIAS;
    bias[9] = bias[31] = -ROUTER_BIAS;
    uint64_t expert_bytes = gpu_neuron_bytes(&s->job, 0, EXPERT_NEURONS);
    for (int observed = 0; observed < 2; observed++) {
        struct traffic t =
            read_prompt(g, s, observed ? &(struct observer){see_nothing, NULL} : NULL);
        uint64_t routed = 0, often = 0;
        for (int expert = 8; expert < 32; expert++) {
            routed += t.tokens[expert] > 0;
            often += t.tokens[expert] >= 16;
        }
        cr_assert(often >= 2 && often + 4 < routed && routed < 24);
        /* The rest is the residual and the lists, which are less than an expert. */
        uint64_t weights = (observed ? routed : often) * expert_bytes;
        cr_expect(t.bytes > weights + sizeof(float[TOKENS][64]) &&
                  t.bytes < weights + sizeof(float[TOKENS][64]) + expert_bytes);
    }
    struct comparison c = {.gpu = g, .subject = s};
    cr_expect(compare_passes(&c), "%s", c.err.message);
    subject_close(s);
    rig_close(g);
}

/* The predictor wants nothing, so only the card's own experts can add a neuron. */
Test(experts, those_off_the_card_meet_their_predictor_in_a_scored_batch_as_in_decoding)
{
    struct gpu *g = rig_gpu();
    struct gpu_case c = rig_case("ReLU experts in q5");
    c.spec.type = WEIGHT_F16;
    c.spec.neurons = c.spec.shape.vocabulary = 2 * EXPERT_NEURONS;
    c.spec.shape.width = 64;
    c.spec.heads = c.spec.kv_heads = 4;
    c.spec.head_dim = 16;
    c.batch = TOKENS;
    struct subject *s = rig_subject(c);
    subject_place(s, 0, 0.5, true);
    struct error err;
    struct device *d = gpu_device_open(g, &s->job, NULL, &err);
    cr_assert(d, "%s", err.message);
    struct session *session = rig_session(d, s);
    struct selector rule = {
        SELECTOR_PREDICTOR, .threshold = 1e30F,
        .predictor = {.project = s->model->layers->mixer.attention.q, .score = s->model->head}};
    session_set_selectors(session, &rule);
    session_set_audit(session, 1);
    int32_t tokens[TOKENS];
    for (int i = 0; i < TOKENS; i++)
        cr_assert(session_decode(session, tokens[i] = i, &err), "%s", err.message);
    struct tally decoded = *session_tallies(session);
    session_truncate(session, 0);
    session_reset_tallies(session);
    cr_assert(
        session_score(session, tokens, TOKENS, &(struct scoring){.compare_outputs = true}, &err));
    for (int i = 0; i < 2; i++) {
        const struct tally *t = i ? session_tallies(session) : &decoded;
        cr_expect(t->unseen == t->offered / 2 && t->audited == t->unseen);
        cr_expect(t->hits > 0 && t->audited_fired > 0 && t->gpu_chosen == TOKENS);
        cr_expect_float_eq(tally_recall(t), tally_recall(&decoded), 0.01);
    }
    session_close(session);
    d->ops->close(d);
    subject_close(s);
    rig_close(g);
}

Test(experts, a_decoding_step_reads_back_once)
{
    struct gpu *g = rig_gpu();
    struct subject *s = rig_subject(rig_case("as Nemotron 3"));
    subject_place(s, 0, 0.5, true);
    struct error err;
    struct device *d = gpu_device_open(g, &s->job, NULL, &err);
    cr_assert(d, "%s", err.message);
    struct session *session = rig_session(d, s);
    cr_assert(session_sync(session, (int32_t[]){1, 2}, 2, NULL, &err), "%s", err.message);
    for (int tokens = 1; tokens <= 5; tokens += 4) {
        rig_emulator()->downloads = 0;
        cr_assert(session_try(session, (int32_t[MAX_DECODE_TOKENS]){3}, tokens, &err), "%s",
                  err.message);
        session_accept(session);
        cr_expect_eq(rig_emulator()->downloads, 1);
    }
    session_close(session);
    d->ops->close(d);
    subject_close(s);
    rig_close(g);
}
