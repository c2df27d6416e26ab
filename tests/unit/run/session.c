/* The KV cache: reusing it, stopping while it fills, and keeping it on disk. */
#include <criterion/criterion.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "engine/base/numbers.h"
#include "tests/support/scratch.h"
#include "tests/unit/run/rig.h"

static struct rig open_rig(enum kv_type kv)
{
    struct synthetic spec = synthetic_swiglu();
    spec.type = WEIGHT_F16;
    return rig_open(spec, 2, (struct session_options){.kv = kv, .batch = 16, .context = 64});
}

static int reused_by_sync(struct rig *r, int count)
{
    struct error err = {0};
    int reused = -1;
    cr_assert(session_sync(r->session, r->tokens, count, &reused, &err), "%s", err.message);
    return reused;
}

static int cached(const struct rig *r)
{
    int count;
    session_tokens(r->session, &count);
    return count;
}

static void expect_as_if_fresh(struct rig *r, int count)
{
    float *got = memcpy(malloc(r->vocabulary * sizeof(float)), session_logits(r->session),
                        r->vocabulary * sizeof(float));
    float *fresh = rig_decode(r, count);
    cr_expect(relative_error(got, fresh + (count - 1) * r->vocabulary, r->vocabulary) < 0.01);
    free(got), free(fresh);
}

Test(session, sync_reads_only_what_is_new)
{
    struct rig r = open_rig(KV_F16);
    cr_expect_eq(reused_by_sync(&r, 30), 0);
    cr_expect_eq(reused_by_sync(&r, 30), 30);
    cr_expect_eq(reused_by_sync(&r, 41), 30);
    cr_expect_eq(reused_by_sync(&r, 35), 34);
    r.tokens[19] ^= 1;
    cr_expect_eq(reused_by_sync(&r, 25), 19);
    cr_expect_eq(session_tallies(r.session)->offered, 0, "a prompt is not tallied");
    expect_as_if_fresh(&r, 25);
    rig_close(&r);
}

Test(session, bad_tokens_are_refused_and_the_cache_is_kept)
{
    struct rig r = open_rig(KV_Q8);
    struct error err = {0};
    reused_by_sync(&r, 64);
    cr_expect_not(session_decode(r.session, 1, &err));
    cr_expect(strstr(err.message, "65") && strstr(err.message, "64"), "%s", err.message);
    cr_expect_not(session_sync(r.session, (int32_t[]){1, r.vocabulary}, 2, NULL, &err));
    cr_expect_not(session_sync(r.session, (int32_t[]){-1}, 1, NULL, &err));
    cr_expect_not(session_sync(r.session, r.tokens, 0, NULL, &err));
    cr_expect_eq(reused_by_sync(&r, 64), 64);
    rig_close(&r);
}

static bool count_down(void *context, const char *stage, double done, double total)
{
    (void)stage;
    cr_expect(done >= 0 && done < total);
    return --*(int *)context != 0;
}

Test(session, stopping_at_any_layer_keeps_the_finished_steps)
{
    struct rig r = open_rig(KV_F16);
    int layers = r.model->shape.layers;
    for (int stop = 0; stop < 3 * layers; stop++) {
        struct error err = {0};
        int left = stop + 1;
        struct progress progress = {count_down, &left};
        session_truncate(r.session, 0);
        session_set_progress(r.session, &progress);
        cr_assert(!session_sync(r.session, r.tokens, 48, NULL, &err) && err.cancelled);
        session_set_progress(r.session, NULL);
        cr_expect_eq(reused_by_sync(&r, 48), stop / layers * 16);
    }
    expect_as_if_fresh(&r, 48);
    rig_close(&r);
}

Test(session, a_saved_context_resumes_in_another_session)
{
    for (enum kv_type kv = KV_F16; kv <= KV_Q8; kv++) {
        struct rig first = open_rig(kv), second = open_rig(kv);
        struct error err = {0};
        reused_by_sync(&first, 37);
        cr_assert(session_save(first.session, scratch_path("kv"), NULL, &err), "%s", err.message);
        cr_assert(session_restore(second.session, scratch_path("kv"), &err), "%s", err.message);
        cr_expect_eq(reused_by_sync(&first, 42), 37);
        cr_expect_eq(reused_by_sync(&second, 42), 37);
        cr_expect_arr_eq(session_logits(first.session), session_logits(second.session),
                         first.vocabulary * sizeof(float));
        struct stat status;
        cr_expect(stat(scratch_path("kv"), &status) == 0 && (status.st_mode & 077) == 0);
        rig_close(&first), rig_close(&second);
    }
}

Test(session, a_damaged_or_stale_context_is_ignored)
{
    struct rig r = open_rig(KV_Q8), other = open_rig(KV_F16);
    struct error err = {0};
    struct buffer good = {0};
    const char *path = scratch_path("kv");
    reused_by_sync(&r, 20);
    cr_assert(session_save(r.session, path, NULL, &err) && file_read(path, 1 << 24, &good, &err));
    cr_expect_not(session_restore(other.session, path, &err));
    r.model->identity[0] ^= 1;
    cr_expect_not(session_restore(r.session, path, &err));
    r.model->identity[0] ^= 1;
    for (size_t at = 0; at < good.size; at += at / 3 + 5) {
        good.data[at] ^= 0x10;
        cr_assert(file_write(path, good.data, good.size, &err));
        cr_expect_not(session_restore(r.session, path, &err), "changed at %zu", at);
        good.data[at] ^= 0x10;
        cr_assert(file_write(path, good.data, at, &err));
        cr_expect_not(session_restore(r.session, path, &err), "cut at %zu", at);
        cr_expect_eq(cached(&r), 0);
    }
    reused_by_sync(&other, 20);
    cr_assert(session_save(other.session, path, NULL, &err));
    buffer_truncate(&good, 0);
    cr_assert(file_read(path, 1 << 24, &good, &err));
    memset(good.data + 1000, 0xff, good.size - 1000); /* as f16, that is NaN */
    cr_assert(file_write(path, good.data, good.size, &err));
    cr_expect_not(session_restore(other.session, path, &err));
    reused_by_sync(&other, 19);
    expect_as_if_fresh(&other, 19);
    buffer_free(&good);
    rig_close(&r), rig_close(&other);
}

Test(session, a_context_with_a_token_that_the_model_lacks_is_ignored)
{
    struct rig r = open_rig(KV_Q8);
    struct error err = {0};
    int count;
    reused_by_sync(&r, 20);
    int32_t *tokens = (int32_t *)session_tokens(r.session, &count);
    tokens[7] = r.vocabulary;
    cr_assert(session_save(r.session, scratch_path("kv"), NULL, &err));
    cr_expect_not(session_restore(r.session, scratch_path("kv"), &err));
    cr_expect_eq(cached(&r), 0);
    rig_close(&r);
}
