/* Reads the input as a user's file, and makes every kind of data set of it. */
#include <assert.h>
#include <string.h>

#include "app/evaluate/dataset.h"
#include "engine/base/unicode.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_and_free(struct dataset *dataset, bool made)
{
    for (int i = 0; made && i < dataset->count; i++) {
        const struct exercise *x = &dataset->exercises[i];
        assert(x->prompt_tokens > 0 && x->gold < x->count);
        for (int c = 0; c < x->count; c++)
            assert(exercise_scored_tokens(x, c) > 0 &&
                   x->continuations[c].tokens.count <= dataset->longest);
    }
    dataset_free(dataset);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    static struct tokenizer *t;
    t = t ? t : tokenizer_open("tests/fixtures/text/tokenizers/qwen2", &err);
    struct buffer text = {0};
    struct questions questions = {0};
    struct dataset dataset = {0};
    if (text_decode(data, size, "input", &text, &err)) {
        assert(utf8_is_valid(text.data, text.size) && strlen(text.data) == text.size);
        check_and_free(&dataset, dataset_from_chunks(&dataset, t, text.data, 5, 0, &err));
        check_and_free(&dataset, dataset_from_passages(&dataset, t, text.data, 8, 0, &err));
        if (questions_parse(&questions, text.data, "input", 0, &err))
            check_and_free(&dataset, dataset_from_questions(&dataset, t, &questions, 100, &err));
    }
    questions_free(&questions);
    buffer_free(&text);
    return 0;
}
