#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "app/evaluate/frontier.h"
#include "app/evaluate/logit_store.h"
#include "app/evaluate/metrics.h"
#include "tests/support/scratch.h"

#define TOKENIZERS "tests/fixtures/text/tokenizers/"
#define assert_near(got, want) cr_assert(fabs((got) - (want)) <= 1e-5, "%g", (double)(got))

static struct buffer long_text(void)
{
    struct buffer text = {0};
    for (int i = 0; i < 100; i++)
        buffer_printf(&text, "Привіт %d, I'll say  two spaces <s>.\n", i * i);
    return text;
}

Test(dataset, every_chunk_starts_with_the_bos_in_place_of_its_first_token)
{
    struct error err;
    struct buffer text = long_text();
    struct tokenizer *t = tokenizer_open(TOKENIZERS "llama-bpe", &err);
    struct token_list all = {0};
    struct dataset dataset = {0};
    cr_assert(tokenizer_encode(t, text.data, text.size, ENCODE_PLAIN, &all, &err));
    cr_assert(dataset_from_chunks(&dataset, t, text.data, 33, 0, &err));
    cr_assert_eq(dataset.count, (all.count + 1) / 33);
    for (int i = 0; i < dataset.count; i++) {
        const struct exercise *x = &dataset.exercises[i];
        cr_assert(x->prompt_tokens == 16 && exercise_scored_tokens(x, 0) == 16);
        cr_assert_eq(x->continuations->tokens.ids[0], tokenizer_bos(t));
        cr_assert_arr_eq(x->continuations->tokens.ids + 1, all.ids + 33 * i, 32 * sizeof(int32_t));
    }
    dataset_free(&dataset);
    token_list_free(&all);
    tokenizer_close(t);
    buffer_free(&text);
}

Test(dataset, passages_are_the_same_bytes_under_different_tokenizers)
{
    struct error err;
    struct buffer text = long_text();
    const char *const paths[] = {TOKENIZERS "smollm", TOKENIZERS "llama-bpe"};
    struct dataset datasets[2] = {0};
    for (int i = 0; i < 2; i++) {
        struct tokenizer *t = tokenizer_open(paths[i], &err);
        cr_assert(dataset_from_passages(&datasets[i], t, text.data, 50, 0, &err));
        tokenizer_close(t);
    }
    cr_assert(datasets[0].count > 10 && datasets[0].count == datasets[1].count);
    cr_assert_neq(datasets[0].longest, datasets[1].longest);
    for (int i = 0; i < datasets[0].count; i++)
        cr_assert_eq(datasets[0].exercises[i].continuations->bytes,
                     datasets[1].exercises[i].continuations->bytes);
    dataset_free(&datasets[0]);
    dataset_free(&datasets[1]);
    buffer_free(&text);
}

/* The expected values are numpy's: mean, std(ddof=1) / sqrt(n), and percentile. */
Test(metrics, divergences_are_summed_up_as_numpy_does)
{
    float values[] = {0.5F, 4, 0, 1, 0.25F};
    struct divergence_grade grade = grade_divergences(values, COUNT_OF(values));
    assert_near(grade.mean.value, 1.15);
    assert_near(grade.mean.error, 0.731437);
    assert_near(grade.percentile_99, 3.88);
    assert_near(grade.largest, 4);
}

Test(logit_store, rows_past_the_memory_come_back_from_disk)
{
    struct error err;
    struct logit_store store = {2 * sizeof(float), 5 * sizeof(float), .folder = scratch_path("")};
    for (int round = 0; round < 2; round++) {
        for (int row = 0; row < 6; row++)
            cr_assert(logit_store_put(&store, row, (float[]){(float)row, (float)round}, &err));
        for (int row = 0; row < 6; row++) {
            const float *logits = logit_store_get(&store, row, &err);
            cr_assert(logits[0] == (float)row && logits[1] == (float)round);
        }
    }
    cr_assert_eq(store.file.size, 4 * store.row_bytes);
    logit_store_close(&store);
}

Test(frontier, only_unbeaten_points_are_starred_and_none_is_hidden)
{
    struct frontier f = {{{10, 1}, {20, 2}, {9, 1}, {15, 2.5}, {20, 2}, {30, NAN}}, 6, true};
    struct buffer plot = {0};
    frontier_plot(&f, &plot);
    cr_assert(strstr(plot.data, "C  A*\n") && strstr(plot.data, "B*E*\n") &&
                  strstr(plot.data, "D\n"),
              "%s", plot.data);
    cr_assert(strchr(plot.data, 'A') < strchr(plot.data, 'B') && !strchr(plot.data, 'F'));
    f.lower_is_better = false;
    for (int i = 0; i < f.count; i++)
        cr_assert_eq(frontier_holds(&f, i), i == 1 || i == 3 || i == 4, "%d", i);
    buffer_free(&plot);
}

Test(frontier, a_crowd_on_one_spot_fits)
{
    struct frontier f = {.count = FRONTIER_MAX_POINTS};
    for (int i = 0; i < f.count; i++)
        f.points[i] = (struct point){5, 5};
    struct buffer plot = {0};
    frontier_plot(&f, &plot);
    cr_assert(strstr(plot.data, "A*B*") && strstr(plot.data, "y*z*\n"));
    buffer_free(&plot);
}
