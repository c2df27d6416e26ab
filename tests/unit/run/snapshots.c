/* State that cannot be cut, a recurrence's or a ring's: going back must equal reading afresh. */
#include <criterion/criterion.h>
#include <stdlib.h>

#include "engine/base/numbers.h"
#include "tests/support/scratch.h"
#include "tests/unit/run/rig.h"

enum { DELTA_NET, MAMBA, RING, KINDS };

static struct error err;

static struct rig open_kind(int kind, int batch)
{
    struct synthetic spec = synthetic_swiglu();
    spec.shape.width = spec.neurons = 96;
    spec.type = WEIGHT_F16;
    spec.recurrence = kind == RING ? MIXER_NONE : kind == MAMBA ? MIXER_MAMBA : MIXER_DELTA_NET;
    spec.window = kind == RING ? 19 : 0;
    return rig_open(spec, 2, (struct session_options){.batch = batch});
}

/* Returns the tokens that were reused, once the logits are seen to be a new session's. */
static int sync_and_check(struct rig *r, int kind, int count)
{
    int reused = -1;
    cr_assert(session_sync(r->session, r->tokens, count, &reused, &err), "%s", err.message);
    struct rig fresh = open_kind(kind, 64);
    cr_assert(session_sync(fresh.session, r->tokens, count, NULL, &err));
    double error =
        relative_error(session_logits(r->session), session_logits(fresh.session), r->vocabulary);
    cr_expect(error < 2e-3, "kind %d, %d tokens: off by %g", kind, count, error);
    rig_close(&fresh);
    return reused;
}

/* A system prompt of 10 tokens, a question up to 40, and a long reply that the next turn drops. */
static void first_turn(struct rig *r, int kind)
{
    session_expect_partings(r->session, (int[]){10, 40}, 2);
    cr_expect_eq(sync_and_check(r, kind, 43), 0);
    for (int i = 0; i < 100; i++)
        cr_assert(session_decode(r->session, i, &err));
}

Test(snapshots, a_later_turn_a_retry_and_an_edit_read_on_from_the_newest_that_fits)
{
    for (int kind = 0; kind < KINDS; kind++) {
        struct rig r = open_kind(kind, 16);
        first_turn(&r, kind);
        session_expect_partings(r.session, (int[]){10, 120}, 2);
        cr_expect_eq(sync_and_check(&r, kind, 200), 40, "the second turn");
        cr_expect_eq(sync_and_check(&r, kind, 210), 200, "going straight on");
        cr_expect_eq(sync_and_check(&r, kind, 123), 120, "a retry");
        r.tokens[30] ^= 1;
        cr_expect_eq(sync_and_check(&r, kind, 150), 10, "an edit");
        r.tokens[5] ^= 1;
        cr_expect_eq(sync_and_check(&r, kind, 20), 0, "another system prompt");
        rig_close(&r);
    }
}

Test(snapshots, a_ring_is_cut_without_one_just_as_far_as_it_holds)
{
    struct rig r = open_kind(RING, 16); /* of 64 positions, so 45 more than a window needs */
    for (int back = 44; back <= 48; back++) {
        sync_and_check(&r, RING, 150);
        int reused = sync_and_check(&r, RING, 150 - back + 1);
        cr_expect_eq(reused, back <= 46 ? 150 - back : 0);
    }
    rig_close(&r);
}

Test(snapshots, a_saved_context_holds_them)
{
    for (int kind = 0; kind < KINDS; kind++) {
        struct rig first = open_kind(kind, 16), second = open_kind(kind, 40);
        first_turn(&first, kind);
        cr_assert(session_save(first.session, scratch_path("kv"), NULL, &err), "%s", err.message);
        cr_assert(session_restore(second.session, scratch_path("kv"), &err), "%s", err.message);
        cr_expect_eq(sync_and_check(&second, kind, 60), 40);
        cr_assert(session_restore(second.session, scratch_path("kv"), &err));
        for (int i = 0; i < 100; i++)
            second.tokens[43 + i] = i;
        cr_expect_eq(sync_and_check(&second, kind, 150), 143);
        rig_close(&first), rig_close(&second);
    }
}

static bool count_down(void *context, const char *stage, double done, double total)
{
    (void)stage, (void)done, (void)total;
    return --*(int *)context != 0;
}

Test(snapshots, a_step_that_is_cancelled_at_any_layer_changes_nothing)
{
    for (int i = 0; i < KINDS * 3; i++) {
        struct rig r = open_kind(i / 3, 16);
        int left;
        sync_and_check(&r, i / 3, 70);
        session_set_progress(r.session, &(struct progress){count_down, &left});
        left = i % 3 + 1;
        cr_assert_not(session_decode(r.session, 1, &err));
        left = i % 3 + 1;
        cr_assert_not(session_sync(r.session, r.tokens, 86, NULL, &err));
        session_set_progress(r.session, NULL);
        cr_expect_eq(sync_and_check(&r, i / 3, 75), 70);
        rig_close(&r);
    }
}

static struct buffer saved(struct rig *r, int count)
{
    struct buffer bytes = {0};
    cr_assert(session_sync(r->session, r->tokens, count, NULL, &err) &&
              session_save(r->session, scratch_path("kv"), NULL, &err) &&
              file_read(scratch_path("kv"), 1 << 24, &bytes, &err));
    return bytes;
}

Test(snapshots, a_saved_context_holds_nothing_of_an_earlier_longer_chat)
{
    for (int i = 0; i < 4; i++) {
        struct synthetic spec = synthetic_swiglu();
        spec.window = i / 2 * 19;
        struct rig r = rig_open(spec, 2, (struct session_options){.kv = i % 2, .batch = 16});
        struct buffer clean = saved(&r, 37);
        cr_assert(session_sync(r.session, r.tokens + 50, 100, NULL, &err));
        struct buffer after = saved(&r, 37);
        cr_expect(after.size == clean.size && memcmp(after.data, clean.data, clean.size) == 0);
        buffer_free(&clean), buffer_free(&after);
        rig_close(&r);
    }
}
