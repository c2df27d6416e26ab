/* Steps of several tokens, and guesses: neither may change a bit. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/cpu/kernels.h"
#include "engine/run/guessers.h"
#include "tests/unit/run/rig.h"

enum { STYLES = 8, MOST_LAYERS = 3, MOST_NEURONS = 1024 };

struct styled {
    struct rig rig;
    struct selector selectors[MOST_LAYERS];
    float ones[MOST_NEURONS];
};

static void open_style(struct styled *s, int style)
{
    struct synthetic specs[STYLES] = {
        synthetic_swiglu(),  synthetic_swiglu(), synthetic_relu(),   synthetic_swiglu(),
        synthetic_experts(), synthetic_hybrid(), synthetic_hybrid(), synthetic_relu_experts()};
    specs[7].shape.vocabulary = specs[7].neurons; /* its head also serves as a predictor */
    specs[7].heads = specs[7].kv_heads = specs[7].shape.width / (specs[7].head_dim = 16);
    specs[0].slice_neurons = 96;
    specs[3].window = 19;
    specs[6].recurrence = MIXER_MAMBA;
    specs[style].mixed_types = true;
    s->rig = rig_open(specs[style], 2,
                      (struct session_options){.batch = 16, .kv = style % 2 ? KV_F16 : KV_Q8});
    for (int n = 0; n < MOST_NEURONS; n++)
        s->ones[n] = 1;
    for (int i = 0; i < MOST_LAYERS; i++) {
        const struct layer *l = &s->rig.model->layers[i];
        s->selectors[i] =
            (struct selector){.kind = style == 1 ? SELECTOR_GATE : SELECTOR_PREDICTOR,
                              .threshold = 0.2F,
                              .gate_weight = s->ones,
                              .predictor = {l->mixer.attention.q,
                                            .score = style == 7 ? s->rig.model->head : l->ffn.up}};
    }
    session_set_selectors(s->rig.session,
                          style == 1 || style == 2 || style == 7 ? s->selectors : NULL);
    session_set_audit(s->rig.session, 0);
}

static struct tally total(const struct rig *r)
{
    struct tally sum = {0};
    for (int i = 0; i < r->model->shape.layers; i++)
        tally_add(&sum, &session_tallies(r->session)[i]);
    return sum;
}

static void expect_row(const struct rig *r, const float *want, int position)
{
    cr_assert_arr_eq(session_logits(r->session), want + position * r->vocabulary,
                     r->vocabulary * sizeof(float), "at %d", position);
}

static void expect_same_tallies(const struct rig *r, struct tally want)
{
    struct tally got = total(r);
    cr_expect(got.tokens == want.tokens && got.chosen == want.chosen && got.hits == want.hits);
}

/* Of each step only the first few tokens are right. The first style goes far enough for a step's
 * tokens to cut their past into different numbers of spans. */
Test(steps, a_token_gets_the_same_logits_in_a_step_of_any_length)
{
    for (int i = 0; kernels_available(i / STYLES); i++) {
        setenv("HEARTH_CPU", kernels_available(i / STYLES)->name, 1);
        struct styled s;
        struct error err = {0};
        open_style(&s, i % STYLES);
        struct rig *r = &s.rig;
        int end = i % STYLES == 0 && i > 0 ? 270 : i % STYLES == 3 ? 70 : 24;
        float *want = rig_decode(r, end);
        struct tally alone = total(r);
        session_truncate(r->session, 0);
        session_reset_tallies(r->session);
        for (int at = 0, step = 0; at < end; step++) {
            int32_t tokens[MAX_DECODE_TOKENS];
            int count = MAX_DECODE_TOKENS - step % 7, right = MIN(count - step % 3 / 2, end - at);
            for (int t = 0; t < count; t++)
                tokens[t] = t < right ? r->tokens[at + t] : t;
            cr_assert(session_try(r->session, tokens, count, &err), "%s", err.message);
            while (right-- > 0) {
                session_accept(r->session);
                expect_row(r, want, at++);
            }
        }
        expect_same_tallies(r, alone);
        free(want);
        rig_close(r);
    }
}

/* It knows the text, and spoils every `wrong_every`th token of it. */
struct oracle {
    struct guesser guesser;
    const struct rig *rig;
    int wrong_every;
};

static struct guess consult(struct guesser *g, const int32_t *tokens, int count, int known,
                            const struct progress *progress)
{
    (void)tokens, (void)known, (void)progress;
    const struct oracle *o = (const struct oracle *)g;
    bool lies = count % o->wrong_every == 0;
    return (struct guess){(o->rig->tokens[count] + lies) % o->rig->vocabulary, 0.9F};
}

static void keep_oracle(struct guesser *g)
{
    (void)g;
}

static struct passes decode_guessing(struct rig *r, struct guesser *g, int forced, int count)
{
    struct error err = {0};
    session_set_speculation(r->session, NULL);
    float *want = rig_decode(r, count);
    struct tally alone = total(r);
    struct speculation *guessing = speculation_open(g, &err);
    speculation_force(guessing, forced);
    session_set_speculation(r->session, guessing);
    float *got = rig_decode(r, count);
    cr_expect_arr_eq(got, want, sizeof(float) * count * r->vocabulary);
    expect_same_tallies(r, alone);
    struct passes figures = session_passes(r->session);
    cr_expect_eq(figures.count + figures.accepted, count);
    session_set_speculation(r->session, NULL);
    speculation_close(guessing);
    free(want), free(got);
    return figures;
}

Test(steps, guesses_change_nothing_whether_right_or_wrong)
{
    for (int style = 0; style < STYLES; style++) {
        struct styled s;
        open_style(&s, style);
        struct oracle o = {{consult, keep_oracle, NULL}, &s.rig, 1000};
        cr_expect_eq(decode_guessing(&s.rig, &o.guesser, 7, 24).count, 3);
        o.wrong_every = 5;
        cr_expect_eq(decode_guessing(&s.rig, &o.guesser, 7, 20).count, 4);
        o.wrong_every = 1;
        cr_expect_eq(decode_guessing(&s.rig, &o.guesser, 3, 8).accepted, 0);
        rig_close(&s.rig);
    }
}

Test(steps, guesses_stop_at_the_end_of_the_context)
{
    struct rig r = rig_open(synthetic_hybrid(), 2, (struct session_options){.context = 11});
    struct oracle o = {{consult, keep_oracle, NULL}, &r, 1000};
    cr_expect_eq(decode_guessing(&r, &o.guesser, 7, 11).guessed, 7 + 2);
    rig_close(&r);
}

Test(steps, a_model_guesses_its_own_greedy_reply)
{
    struct styled s;
    struct error err = {0};
    open_style(&s, 0);
    struct rig *r = &s.rig;
    for (int at = 1; at < 24; at++) {
        cr_assert(session_decode(r->session, r->tokens[at - 1], &err));
        const float *logits = session_logits(r->session);
        for (int token = 0; token < r->vocabulary; token++)
            r->tokens[at] = logits[token] > logits[r->tokens[at]] ? token : r->tokens[at];
    }
    struct guesser *itself = small_model_open(r->model, r->vocabulary, r->pool, &err);
    cr_expect_eq(decode_guessing(r, itself, 7, 24).count, 3);
    rig_close(r);
}

Test(steps, a_lookup_takes_the_longest_match_and_then_the_latest)
{
    cr_expect_eq(lookup_guess((int32_t[]){1, 2, 3}, 3).token, -1);
    cr_expect_eq(lookup_guess((int32_t[]){1, 2, 7, 9, 2, 8, 1, 2}, 8).token, 7);
    cr_expect_eq(lookup_guess((int32_t[]){1, 2, 7, 1, 2, 8, 1, 2}, 8).token, 8);
}

/* Plays passes of made-up costs, with lookups in a text that repeats or does not. Returns the
 * tokens that a plain pass's time gave. */
static double play(int period, double cost_of_a_token)
{
    enum { LENGTH = 2000 };
    static int32_t text[LENGTH + MAX_DECODE_TOKENS], tried[LENGTH + MAX_DECODE_TOKENS];
    uint32_t random = 1;
    for (size_t i = 0; i < COUNT_OF(text); i++)
        text[i] = period && i >= (size_t)period ? text[i - period]
                                                : (int32_t)((random = random * 69069 + 1) >> 28);
    struct speculation *s = speculation_open(NULL, &(struct error){0});
    double time = 0;
    for (int at = 0, end = 0; at < LENGTH; at++) {
        bool was_tried = at < end && tried[at] == text[at];
        speculation_hear(s, at, text[at]);
        if (was_tried)
            continue;
        tried[at] = text[at];
        int guesses = speculation_guess(s, tried, at + 1, MAX_DECODE_TOKENS - 1, NULL);
        speculation_time_pass(s, 1 + guesses, 1 + cost_of_a_token * guesses);
        time += 1 + cost_of_a_token * guesses;
        end = at + 1 + guesses;
    }
    speculation_close(s);
    return LENGTH / time;
}

Test(steps, the_length_of_a_guess_follows_its_cost_and_its_success)
{
    cr_expect_gt(play(50, 0.05), 4.5); /* 8 tokens for 1.35 is the limit */
    cr_expect_gt(play(0, 0.05), 0.97);
    cr_expect_gt(play(0, 0.6), 0.97);
}
