/* Experts that move into VRAM as a chat goes on. */
#include <string.h>

#include "engine/base/numbers.h"
#include "tests/unit/cuda/rig.h"

enum { EXPERTS = 12, SLOTS = 4, USED = 2, VOCABULARY = 40, PROMPT = 10, DECODED = 38 };

static struct subject *mixture(void)
{
    struct gpu_case c = rig_tiny_case();
    c.spec.shape.layers = 1;
    c.spec.experts = EXPERTS;
    c.spec.experts_used = USED;
    c.spec.neurons = EXPERTS * 32;
    c.batch = PROMPT;
    struct subject *s = rig_subject(c);
    subject_place(s, 0, (SLOTS + 0.5) / EXPERTS, true);
    return s;
}

struct chat {
    int routes[PROMPT + DECODED][USED];
    float logits[DECODED][VOCABULARY];
    struct tally tally;
    struct error err;
};

static void keep_routes(void *context, int index, const struct route *routes)
{
    for (int i = 0; i < USED; i++)
        ((struct chat *)context)->routes[index][i] = routes[i].expert;
}

/* Its topic, which is two tokens, changes every 16. */
static bool converse(struct session *session, struct chat *c, int decoded)
{
    int32_t tokens[PROMPT + DECODED];
    for (int i = 0; i < PROMPT + DECODED; i++)
        tokens[i] = i / 16 * 5 + i % 2;
    struct scoring prompt = {.dense_tokens = PROMPT, .routes = keep_routes, .context = c};
    bool ok = session_score(session, tokens, PROMPT, &prompt, &c->err);
    for (int i = 0;
         i < decoded && ok && (ok = session_decode(session, tokens[PROMPT + i], &c->err)); i++) {
        memcpy(c->logits[i], session_logits(session), sizeof c->logits[i]);
        for (int expert = 0, found = 0; expert < EXPERTS; expert++)
            if (session_marks(session)[expert] & MARK_CHOSEN)
                c->routes[PROMPT + i][found++] = expert;
    }
    c->tally = *session_tallies(session);
    session_close(session);
    return ok;
}

static struct device *open_device(struct gpu *g, const struct subject *s)
{
    struct error err;
    struct device *d = gpu_device_open(g, &s->job, NULL, &err);
    cr_assert(d, "%s", err.message);
    return d;
}

Test(moves, change_no_result_whenever_their_copies_run)
{
    static struct chat alone, split[2];
    struct comparison c = {.gpu = rig_gpu(), .subject = mixture()};
    struct session_options options = {.context = c.subject->job.context, .pool = rig_pool()};
    cr_assert(converse(session_open(c.subject->model, &options, &c.err), &alone, DECODED));
    for (int order = 0; order < 2; order++) {
        rig_emulator()->reversed = order;
        struct device *d = open_device(c.gpu, c.subject);
        cr_assert(converse(rig_session(d, c.subject), &split[order], DECODED), "%s",
                  split[order].err.message);
        d->ops->close(d);
    }
    cr_expect_geq(split->tally.moves, 4);
    cr_expect(compare_values(&c, "a chat", (float *)split->logits, (float *)alone.logits,
                             (size_t)DECODED * VOCABULARY, 1e-3),
              "%s", c.err.message);
    cr_expect_arr_eq(split[0].logits, split[1].logits, sizeof split->logits);
    cr_expect_eq(rig_emulator()->peak_bytes, c.subject->job.budget_bytes);
    subject_close(c.subject);
    rig_close(c.gpu);
}

enum place { AWAY, ARRIVING, HELD };

static void replay_round(enum place *places, const double *uses)
{
    for (int e = 0; e < EXPERTS; e++)
        places[e] = places[e] == AWAY ? AWAY : HELD;
    for (;;) {
        int best[HELD + 1] = {-1, -1, -1};
        for (int e = 0; e < EXPERTS; e++) {
            int *own = &best[places[e]];
            if (*own < 0 || (places[e] == HELD ? uses[e] < uses[*own] : uses[e] > uses[*own]))
                *own = e;
        }
        if (best[HELD] < 0 || uses[best[AWAY]] < uses[best[HELD]] + 0.05)
            return;
        places[best[HELD]] = AWAY;
        places[best[AWAY]] = ARRIVING;
    }
}

/* The policy, from its description: uses halve every 32 tokens; every eighth position, experts that
 * lead a held one by 0.05 take its slot, and serve from the next round on. */
static uint64_t replay_hits(const struct chat *c, bool follows)
{
    enum place places[EXPERTS] = {HELD, HELD, HELD, HELD};
    double uses[EXPERTS] = {0}, kept = pow(0.5, 1.0 / 32);
    uint64_t hits = 0;
    for (int at = 0; at < PROMPT + DECODED; at++) {
        if (follows && (at == PROMPT || (at > PROMPT && at % 8 == 0)))
            replay_round(places, uses);
        for (int e = 0; e < EXPERTS; e++)
            uses[e] *= kept;
        for (int i = 0; i < USED; i++) {
            uses[c->routes[at][i]] += 1 - kept;
            hits += at >= PROMPT && places[c->routes[at][i]] == HELD;
        }
    }
    return hits;
}

static const struct sharing_ops *real_sharing;
static uint64_t routes_kept;
static int hand_offs;

static bool count_kept(struct device *d, struct handoff *out, struct error *err)
{
    bool ok = real_sharing->collect(d, out, err);
    for (int i = 0; ok && hand_offs && i < USED; i++) /* the first is the prompt's */
        routes_kept += out->routes[i].expert < 0;
    hand_offs++;
    return ok;
}

Test(moves, the_card_computes_what_a_replay_of_the_policy_says)
{
    static struct chat c;
    struct gpu *g = rig_gpu();
    struct subject *s = mixture();
    struct device *d = open_device(g, s);
    struct sharing_ops spy = *(real_sharing = d->sharing);
    spy.collect = count_kept;
    d->sharing = &spy;
    cr_assert(converse(rig_session(d, s), &c, DECODED), "%s", c.err.message);
    cr_expect_eq(routes_kept, replay_hits(&c, true));
    cr_expect_eq(c.tally.gpu_chosen, routes_kept);
    cr_expect_gt(routes_kept, replay_hits(&c, false));
    d->ops->close(d);
    subject_close(s);
    rig_close(g);
}

Test(moves, one_that_fails_at_any_call_leaves_its_slot_unused)
{
    struct emulator *e = rig_emulator();
    struct subject *s = mixture();
    bool finished = false;
    for (uint64_t call = 1; !finished; call++) {
        struct gpu *g = rig_gpu();
        struct device *d = open_device(g, s);
        struct error err;
        e->failed_call = NULL;
        e->failing_call = e->calls + call;
        d->sharing->move_expert(d, 0, 1, 9);
        cr_expect_not(d->sharing->holds_expert(d, 0, 9));
        finished = d->sharing->finish_moves(d, &err);
        e->failing_call = 0;
        cr_assert_eq(finished, !e->failed_call);
        cr_expect(finished ? call > 5 : strstr(err.message, e->failed_call) != NULL);
        cr_expect_eq(d->sharing->holds_expert(d, 0, 9), finished);
        cr_expect(call == 1 || !d->sharing->holds_expert(d, 0, 1)); /* the first precedes it all */
        d->ops->close(d);
        rig_close(g);
    }
    subject_close(s);
}
