#include <criterion/criterion.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/model/shape.h"
#include "engine/run/session.h"
#include "tests/support/scratch.h"
#include "tests/support/synthetic.h"

enum { LAYERS = 3, PROMPT = 37, REPLY = 12, MOST_NEURONS = 2048 };

/* The same model twice: in RAM, and with some of its neurons only in a file. */
struct pair {
    struct model *models[2];
    struct session *sessions[2];
    struct pool *pool;
    struct layer_placement layers[LAYERS];
    struct placement placement;
    struct selector selectors[LAYERS];
    float ones[MOST_NEURONS];
    int32_t tokens[PROMPT + REPLY];
};

enum { IN_RAM, ON_DISK };
static struct error err;

static void spoil_cold_records(struct pair *p)
{
    const struct model *m = p->models[ON_DISK];
    for (int i = 0; i < LAYERS; i++) {
        const struct ffn *f = layer_divisible(&m->layers[i]);
        size_t warm = ffn_stored_bytes(f, f->neurons - p->layers[i].disk_neurons);
        memset((uint8_t *)ffn_blob(f, 0) + warm, 0x7b, ffn_stored_bytes(f, f->neurons) - warm);
    }
}

/* The predictor is any two matrices of the right shapes. */
static void choose_selectors(struct pair *p, enum selector_kind kind)
{
    const struct model *m = p->models[IN_RAM];
    for (int i = 0; i < LAYERS; i++) {
        struct selector *s = &p->selectors[i];
        *s = (struct selector){kind, .threshold = 0.4F, .gate_weight = p->ones};
        if (kind != SELECTOR_GATE)
            s->down_threshold = 0.01F;
        s->predictor.project.matrix = m->layers[i].mixer.attention.q.matrix;
        s->predictor.score.matrix = m->layers[i].ffn.down.matrix;
    }
    for (int n = 0; n < MOST_NEURONS; n++)
        p->ones[n] = 1;
}

/* The layers have none, some and all of their neurons on disk. */
static void pair_open(struct pair *p, struct synthetic spec, enum selector_kind kind,
                      uint64_t cache_bytes)
{
    *p = (struct pair){.pool = pool_open(2, &err), .placement = {.layers = p->layers}};
    int step = spec.experts ? spec.neurons / spec.experts : MAX(spec.slice_neurons, 32);
    p->layers[1].disk_neurons = spec.neurons - spec.neurons / step / 3 * step;
    p->layers[2].disk_neurons = spec.neurons;
    for (int side = 0; side < 2; side++)
        cr_assert(p->models[side] = synthetic_open(&spec, &err), "%s", err.message);
    struct model *m = p->models[ON_DISK];
    m->path = scratch_path("pack");
    cr_assert(file_write(m->path, m->file.data, m->file.size, &err));
    choose_selectors(p, kind);
    for (int side = 0; side < 2; side++) {
        struct session_options options = {.context = PROMPT + REPLY,
                                          .batch = 16,
                                          .pool = p->pool,
                                          .placement = side == ON_DISK ? &p->placement : NULL,
                                          .fixed_experts =
                                              true, /* what starts on disk is spoilt in RAM */
                                          .disk_cache_bytes = cache_bytes};
        cr_assert(p->sessions[side] = session_open(p->models[side], &options, &err), "%s",
                  err.message);
        session_set_selectors(p->sessions[side], p->selectors);
    }
    spoil_cold_records(p);
    uint64_t random = 7;
    for (int i = 0; i < PROMPT + REPLY; i++)
        p->tokens[i] = (int32_t)(random_next(&random) % (uint64_t)spec.shape.vocabulary);
}

static void pair_close(struct pair *p)
{
    for (int side = 0; side < 2; side++) {
        session_close(p->sessions[side]);
        synthetic_close(p->models[side]);
    }
    pool_close(p->pool);
}

static void expect_same_logits(const struct pair *p)
{
    const float *got = session_logits(p->sessions[ON_DISK]),
                *want = session_logits(p->sessions[IN_RAM]);
    for (int i = 0; i < p->models[IN_RAM]->shape.vocabulary; i++)
        cr_assert(got[i] == want[i], "%g for %g", got[i], want[i]);
}

/* Returns the bytes that the reply read from disk. */
static uint64_t chat(struct pair *p)
{
    for (int side = 0; side < 2; side++)
        cr_assert(session_sync(p->sessions[side], p->tokens, PROMPT, NULL, &err), "%s",
                  err.message);
    expect_same_logits(p);
    for (int i = PROMPT; i < PROMPT + REPLY; i++) {
        for (int side = 0; side < 2; side++)
            cr_assert(session_decode(p->sessions[side], p->tokens[i], &err), "%s", err.message);
        expect_same_logits(p);
    }
    const struct tally *got = session_tallies(p->sessions[ON_DISK]),
                       *want = session_tallies(p->sessions[IN_RAM]);
    for (int i = 0; i < LAYERS; i++)
        cr_assert(got[i].hits == want[i].hits && got[i].audited_fired == want[i].audited_fired);
    cr_assert_eq(got[0].disk_bytes, 0);
    return got[1].disk_bytes + got[2].disk_bytes;
}

static uint64_t traffic(struct synthetic spec, enum selector_kind kind, uint64_t cache_bytes)
{
    struct pair p;
    pair_open(&p, spec, kind, cache_bytes);
    uint64_t bytes = chat(&p);
    pair_close(&p);
    return bytes;
}

Test(disk, gives_the_very_same_logits_under_every_selector)
{
    struct synthetic gated_relu = synthetic_swiglu(), mixed = synthetic_swiglu();
    gated_relu.activation = ACTIVATION_RELU;
    gated_relu.biases = true;
    mixed.mixed_types = true;
    const struct synthetic specs[] = {mixed, synthetic_relu(), gated_relu};
    for (int i = 0; i < 3; i++)
        for (enum selector_kind kind = SELECTOR_DENSE; kind <= SELECTOR_UP; kind++)
            cr_assert_gt(traffic(specs[i], kind, kind % 2 * 50000), 0);
    mixed.slice_neurons = 96;
    cr_assert_gt(traffic(mixed, SELECTOR_GATE, 0), 0);
    cr_assert_gt(traffic(synthetic_hybrid(), SELECTOR_ROUTER, 50000), 0);
}

Test(disk, reads_only_what_is_chosen_and_not_recent)
{
    struct synthetic spec = synthetic_relu();
    spec.type = WEIGHT_F16;
    uint64_t records = (uint64_t)REPLY * (864 + 576) * 2 * 288 * 2;
    uint64_t dense = traffic(spec, SELECTOR_DENSE, 0),
             sparse = traffic(spec, SELECTOR_PREDICTOR, 0);
    cr_assert(dense >= records && dense <= records + REPLY * 6 * 4096);
    cr_assert_lt(sparse, dense);
    cr_assert_lt(traffic(spec, SELECTOR_PREDICTOR, 400000), sparse);
    cr_assert_eq(traffic(spec, SELECTOR_PREDICTOR, 8000000), 0);
}

static int descriptor_of(const char *path)
{
    struct stat wanted, found;
    cr_assert_eq(stat(path, &wanted), 0);
    int descriptor = 0;
    while (fstat(descriptor, &found) != 0 || found.st_ino != wanted.st_ino ||
           found.st_dev != wanted.st_dev)
        cr_assert_lt(++descriptor, 1024);
    return descriptor;
}

Test(disk, a_read_error_fails_the_call_and_spoils_nothing)
{
    struct pair p;
    pair_open(&p, synthetic_swiglu(), SELECTOR_GATE, 50000);
    struct session *s = p.sessions[ON_DISK];
    cr_assert(session_sync(s, p.tokens, 16, NULL, &err));
    int pack = descriptor_of(scratch_path("pack")), sound = dup(pack);
    int unreadable = open(scratch_path("pack"), O_WRONLY);
    cr_assert_eq(dup2(unreadable, pack), pack);

    cr_assert_not(session_decode(s, 5, &err));
    cr_assert_not_null(strstr(err.message, "check the disk"), "%s", err.message);
    cr_assert_not(session_sync(s, p.tokens, PROMPT, NULL, &err));
    int count;
    session_tokens(s, &count);
    cr_assert_eq(count, 16);

    cr_assert_eq(dup2(sound, pack), pack);
    session_reset_tallies(s);
    session_set_audit(s, 0);
    session_set_audit(p.sessions[IN_RAM], 0);
    chat(&p);
    pair_close(&p);
}

Test(disk, a_pack_that_was_replaced_is_refused)
{
    struct pair p;
    pair_open(&p, synthetic_swiglu(), SELECTOR_DENSE, 0);
    static const uint8_t other[8192] = {1};
    cr_assert(file_write(scratch_path("pack"), other, sizeof other, &err));
    struct session_options options = {.context = 8, .pool = p.pool, .placement = &p.placement};
    cr_assert_null(session_open(p.models[ON_DISK], &options, &err));
    cr_assert_not_null(strstr(err.message, "replaced"));
    pair_close(&p);
}
