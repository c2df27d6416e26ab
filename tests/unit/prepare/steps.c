/* The steps of preparation: caching, resuming, and keeping what was there when something fails. */

#include <criterion/criterion.h>
#include <glob.h>
#include <unistd.h>

#include "tests/support/scratch.h"
#include "tests/unit/prepare/support.h"

struct watcher {
    const char *stage;
    double stop_at;    /* this share of the stage */
    double first_done; /* the share at the stage's first report; -1 before it */
};

static bool watch(void *context, const char *stage, double done, double total)
{
    struct watcher *w = context;
    if (strcmp(stage, w->stage) != 0)
        return true;
    if (w->first_done < 0)
        w->first_done = done / total;
    return done / total < w->stop_at;
}

/* Returns how far along `stage` was when it began, or -1 if it did not run. */
static double run_watching(struct subject *s, enum prepared goal, const char *stage, double stop_at)
{
    struct error err = {0};
    struct watcher watcher = {stage, stop_at, -1};
    struct recipe r = s->recipe;
    r.progress = &(struct progress){watch, &watcher};
    bool ok = prepare_run(&r, goal, &err);
    cr_assert(stop_at <= 1 ? !ok && err.cancelled : ok, "%s", err.message);
    return watcher.first_done;
}

#define TO_THE_END 2.0

static struct corpus small_corpus(size_t offset)
{
    struct error err = {0};
    struct corpus c;
    MUST(corpus_from_text(&c, "small", corpus_benchmark_text() + offset, CORPUS_MIN_BYTES + 9,
                          &err));
    return c;
}

/* How many cached files match, each of which is cut to `keep_bytes` unless that is negative. */
static size_t cached_files(const char *pattern, off_t keep_bytes)
{
    glob_t found = {0};
    char *full = string_format("%s/q8/%s", scratch_path("cache"), pattern);
    size_t count = glob(full, 0, NULL, &found) == 0 ? found.gl_pathc : 0;
    for (size_t i = 0; i < count && keep_bytes >= 0; i++)
        cr_assert_eq(truncate(found.gl_pathv[i], keep_bytes), 0);
    globfree(&found);
    free(full);
    return count;
}

Test(steps, an_interrupted_preparation_goes_on_to_the_same_result)
{
    struct corpus corpus = small_corpus(0);
    struct subject s = subject_trained(), straight = subject_trained();
    s.recipe.corpus = straight.recipe.corpus = &corpus;
    straight.recipe.folder = scratch_path("straight");
    run_watching(&straight, PREPARED_SELECTORS, "", TO_THE_END);
    cr_assert_eq(subject_reopen(&straight), PREPARED_SELECTORS);

    cr_expect_eq(run_watching(&s, PREPARED_SELECTORS, "profiling", 0.6), 0);
    cr_expect_eq(subject_reopen(&s), PREPARED_DRAFT);
    cr_expect_eq(run_watching(&s, PREPARED_PROFILE, "profiling", TO_THE_END), 0.5);
    run_watching(&s, PREPARED_SELECTORS, "fitting predictors", 0.8);
    cr_expect_eq(subject_reopen(&s), PREPARED_PROFILE);
    cr_expect_eq(run_watching(&s, PREPARED_SELECTORS, "fitting predictors", TO_THE_END), 0.75);

    cr_assert_eq(subject_reopen(&s), PREPARED_SELECTORS);
    cr_expect_str_eq(s.model->identity, straight.model->identity);
    cr_expect_eq(preparation_forecast(s.preparation, SAFE).kl,
                 preparation_forecast(straight.preparation, SAFE).kl);
    cr_expect_eq(cached_files("*draft", -1) + cached_files("*work*", -1), 0);
    cr_expect_eq(run_watching(&s, PREPARED_SELECTORS, "checking quality", TO_THE_END), -1);
    subject_close(&s);
    subject_close(&straight);
    corpus_close(&corpus);
}

Test(steps, a_new_corpus_replaces_the_profile_only_when_all_went_well)
{
    struct error err = {0};
    struct corpus first = small_corpus(0), second = small_corpus(500), repetitive;
    static char letters[3 * CORPUS_MIN_BYTES];
    MUST(corpus_from_text(&repetitive, "aaa", memset(letters, 'a', sizeof letters), sizeof letters,
                          &err));
    struct subject s = subject_trained();
    s.recipe.corpus = &first;
    run_watching(&s, PREPARED_PROFILE, "", TO_THE_END);

    s.recipe.corpus = &repetitive;
    cr_assert_not(prepare_run(&s.recipe, PREPARED_PROFILE, &err));
    cr_expect(strstr(err.message, "repetitive"), "%s", err.message);
    s.recipe.corpus = &second;
    run_watching(&s, PREPARED_PROFILE, "profiling", 0.9);
    cr_assert_eq(subject_reopen(&s), PREPARED_PROFILE);
    cr_expect_str_eq(preparation_profile(s.preparation)->corpus_identity, first.identity);

    run_watching(&s, PREPARED_PROFILE, "", TO_THE_END);
    s.recipe.corpus = NULL;
    cr_expect_eq(run_watching(&s, PREPARED_PROFILE, "profiling", TO_THE_END), -1);
    cr_assert_eq(subject_reopen(&s), PREPARED_PROFILE);
    cr_expect_str_eq(preparation_profile(s.preparation)->corpus_identity, second.identity);
    cr_expect_eq(cached_files("*", -1), 2);
    subject_close(&s);
    corpus_close(&first);
    corpus_close(&second);
    corpus_close(&repetitive);
}

Test(steps, each_damaged_file_is_made_again)
{
    static const struct {
        const char *pattern;
        enum prepared left;
    } cases[] = {{"*levels", PREPARED_PROFILE},
                 {"*predictors", PREPARED_PROFILE},
                 {"*.records", PREPARED_NOTHING},
                 {"*.profile", PREPARED_NOTHING}};
    struct corpus corpus = small_corpus(0);
    struct subject s = subject_trained();
    s.recipe.corpus = &corpus;
    run_watching(&s, PREPARED_SELECTORS, "", TO_THE_END);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cr_assert_eq(cached_files(cases[i].pattern, 100), 1);
        cr_expect_eq(subject_reopen(&s), cases[i].left, "%s", cases[i].pattern);
        run_watching(&s, PREPARED_SELECTORS, "", TO_THE_END);
        cr_expect_eq(subject_reopen(&s), PREPARED_SELECTORS, "%s", cases[i].pattern);
    }
    subject_close(&s);
    corpus_close(&corpus);
}

Test(steps, a_gate_selector_needs_a_gate)
{
    struct error err = {0};
    struct subject s = subject_trained();
    s.recipe.selector = SELECTOR_GATE;
    cr_expect_not(prepare_run(&s.recipe, PREPARED_SELECTORS, &err));
    cr_expect(err.usage && strstr(err.message, "no gate"), "%s", err.message);
    subject_close(&s);
}
