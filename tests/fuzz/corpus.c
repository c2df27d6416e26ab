/* Repeats the input until it is long enough to be a corpus, and cuts it into its two parts. */
#include <assert.h>

#include "engine/base/unicode.h"
#include "engine/sparse/corpus.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct buffer piece = {0}, text = {0};
    struct corpus corpus = {0};
    if (size > 1 && text_decode(data + 1, size - 1, "input", &piece, &err))
        while (piece.size && text.size < (size_t)data[0] * 1000)
            buffer_append(&text, piece.data, piece.size);
    if (corpus_from_text(&corpus, buffer_text(&piece), buffer_text(&text), text.size, &err)) {
        assert(corpus.held_back.size > 0 && corpus.fitting.size > corpus.held_back.size);
        assert(utf8_is_valid(corpus.fitting.data, corpus.fitting.size));
        assert(utf8_is_valid(corpus.held_back.data, corpus.held_back.size));
    }
    corpus_close(&corpus);
    buffer_free(&piece);
    buffer_free(&text);
    return 0;
}
