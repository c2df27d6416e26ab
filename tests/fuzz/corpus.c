/* A corpus, from its bytes to the sequences that a model reads. The first byte says how long the
 * rest is to become by being repeated: from too short to far more than is kept. */
#include <assert.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "engine/prepare/corpus.h"

/* Tokenizing is slow, and has a fuzzer of its own. */
enum { MOST_TOKENIZED_BYTES = 3000, MOST_KEPT_BYTES = 200000 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take_sample(const struct corpus *c, int sequences, int length)
{
    static struct tokenizer *tokenizer;
    struct error err;
    if (!tokenizer)
        tokenizer = tokenizer_open("tests/fixtures/trained-opt", &err);
    assert(tokenizer);
    struct sample s;
    if (!sample_open(&s, c, &c->held_back, tokenizer, sequences, length, &err))
        return;
    assert(s.sequences >= 1 && s.sequences <= sequences && s.length >= 2 && s.length <= length);
    for (int i = 0; i < s.sequences * s.length; i++)
        assert(s.tokens[i] >= 0);
    sample_close(&s);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct error err;
    struct buffer piece = {0}, text = {0};
    struct corpus corpus = {0};
    size_t wanted = CORPUS_MIN_BYTES - 8 + data[0] + (size_t)(3e5 * pow(data[0] / 255.0, 16));
    if (text_decode(data + 1, size - 1, "input", &piece, &err) && piece.size) {
        while (text.size < wanted)
            buffer_append(&text, piece.data, piece.size);
        buffer_truncate(&text, utf8_whole_size(text.data, wanted));
    }
    if (corpus_from_text(&corpus, buffer_text(&piece), buffer_text(&text), text.size, &err)) {
        assert(corpus.held_back.size > 0 && corpus.fitting.size > corpus.held_back.size);
        assert(corpus.fitting.size + corpus.held_back.size < MOST_KEPT_BYTES);
        assert(utf8_is_valid(corpus.fitting.data, corpus.fitting.size));
        assert(utf8_is_valid(corpus.held_back.data, corpus.held_back.size));
        assert(utf8_is_valid(corpus.name, strlen(corpus.name)));
        if (corpus.held_back.size <= MOST_TOKENIZED_BYTES)
            take_sample(&corpus, 1 + (int)(size % 8), 2 + (int)(size * size % 2047));
    }
    corpus_close(&corpus);
    buffer_free(&piece);
    buffer_free(&text);
    return 0;
}
