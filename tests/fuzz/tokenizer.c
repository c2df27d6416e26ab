/* Reads the input as each kind of tokenizer file, and encodes some of it with whatever loads.
 * For vocab.json with merges.txt, a NUL parts the two. */
#include <assert.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "engine/formats/gguf.h"
#include "engine/text/reply_stream.h"
#include "engine/text/tokenizer/parts.h"

enum { TEXT_BYTES = 300 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool read_gguf(struct tokenizer *t, struct span file, struct error *err)
{
    struct gguf *g = gguf_parse(file.data, file.size, "input", err);
    bool ok = g && tokenizer_read_gguf(t, g, err);
    gguf_close(g);
    return ok;
}

static bool read_two_files(struct tokenizer *t, struct span file, struct error *err)
{
    size_t first = strnlen(file.data, file.size);
    return first < file.size &&
           tokenizer_read_vocab_and_merges(
               t, (struct span){file.data, first},
               (struct span){file.data + first + 1, file.size - first - 1}, err);
}

static void use(struct tokenizer *t, struct span text)
{
    struct error err;
    struct token_list tokens = {0};
    tokenizer_reserve_markers(t, "<tool>[INST]");
    tokenizer_encode(t, text.data, text.size, ENCODE_CONTROLS, &tokens, &err);
    tokenizer_encode_mixed(t, text.data, text.data, text.size, &tokens, &err);
    struct chat_prompt prompt = {.drops_space = true, .stop = "\nUser:"};
    struct reply_stream *stream = reply_stream_open(t, &prompt, NULL, 0, &err);
    for (int i = 0; i < tokens.count; i++) {
        const char *piece;
        assert(tokens.ids[i] >= 0 && tokens.ids[i] < tokenizer_size(t));
        reply_stream_push(stream, tokens.ids[i], &piece);
        assert(utf8_is_valid(piece, strlen(piece)));
    }
    reply_stream_close(stream);
    token_list_free(&tokens);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    bool (*const readers[])(struct tokenizer *, struct span, struct error *) = {
        tokenizer_read_json, tokenizer_read_sentencepiece, read_gguf, read_two_files};
    struct span file = {(const char *)data, size};
    size_t text_size = MIN(size, TEXT_BYTES);
    for (size_t i = 0; i < COUNT_OF(readers); i++) {
        struct error err;
        struct tokenizer *t = tokenizer_new(&err);
        if (readers[i](t, file, &err) && tokenizer_finish(t, &err)) {
            use(t, (struct span){file.data, text_size});
            use(t, (struct span){file.data + size - text_size, text_size});
        }
        tokenizer_close(t);
    }
    return 0;
}
