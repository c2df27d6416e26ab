/* Reads the input as each kind of tokenizer file, and encodes some of it with whatever loads.
 * For vocab.json with merges.txt, a NUL parts the two. A short JSON object also serves as all of a
 * folder's settings, through to a rendered chat, and there a NUL starts added_tokens.json. */
#include <assert.h>
#include <unistd.h>

#include "engine/base/numbers.h"
#include "engine/base/unicode.h"
#include "engine/formats/gguf.h"
#include "engine/text/reply_stream.h"
#include "engine/text/tokenizer/parts.h"
#include "tests/support/fuzz_model.h"

#define FIXTURES "tests/fixtures/text/tokenizers/"

enum { TEXT_BYTES = 300, SETTINGS_BYTES = 2000 };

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

static void use(struct tokenizer *t, const struct chat_prompt *prompt, struct span text)
{
    struct error err;
    struct token_list tokens = {0};
    tokenizer_reserve_markers(t, "<tool>[INST]");
    tokenizer_encode(t, text.data, text.size, ENCODE_CONTROLS, &tokens, &err);
    tokenizer_encode_mixed(t, text.data, text.data, text.size, &tokens, &err);
    struct reply_stream *stream = reply_stream_open(t, prompt, NULL, 0, &err);
    for (int i = 0; i < tokens.count; i++) {
        struct reply_piece piece;
        assert(tokens.ids[i] >= 0 && tokens.ids[i] < tokenizer_size(t));
        reply_stream_push(stream, tokens.ids[i], &piece);
        assert(utf8_is_valid(piece.answer, strlen(piece.answer)) &&
               utf8_is_valid(piece.thinking, strlen(piece.thinking)));
    }
    reply_stream_close(stream);
    token_list_free(&tokens);
}

static void copy_fixture(const char *path)
{
    struct buffer bytes = {0};
    bool found = file_read(path, 1 << 20, &bytes, &(struct error){0});
    assert(found);
    fuzz_write(basename(path), bytes.data, bytes.size, 0);
    buffer_free(&bytes);
}

/* The older files are those that leave most to the settings. */
static void write_folder(struct span input)
{
    static const char *const names[] = {"tokenizer_config.json", "special_tokens_map.json",
                                        "generation_config.json"};
    size_t first = strnlen(input.data, input.size);
    for (size_t i = 0; i < COUNT_OF(names); i++)
        fuzz_write(names[i], input.data, first, 0);
    unlink(fuzz_path("added_tokens.json"));
    if (first < input.size)
        fuzz_write("added_tokens.json", input.data + first + 1, input.size - first - 1, 0);
    unlink(fuzz_path("tokenizer.model"));
    if (input.size % 2)
        copy_fixture(FIXTURES "sentencepiece/tokenizer.model");
    copy_fixture(FIXTURES "vocab-and-merges/vocab.json");
    copy_fixture(FIXTURES "vocab-and-merges/merges.txt");
}

static void chat_in_folder(struct span text)
{
    static const struct chat_turn turns[] = {{"system", .content = "Be <s>brief."},
                                             {"user", .content = "é"},
                                             {"assistant", .content = "<think>a"}};
    struct error err;
    struct tokenizer *t = tokenizer_open(fuzz_path(""), &err);
    struct chat_format *format = t ? chat_format_open(fuzz_path(""), t, NULL, &err) : NULL;
    if (format) {
        struct chat_request request = {turns, COUNT_OF(turns), text.size % 3,
                                       .continue_last = text.size % 5 == 0};
        struct chat_prompt prompt = {0};
        chat_format_advise(format, &(struct sampling){0});
        chat_format_render(format, &request, &prompt, &err);
        use(t, &prompt, text);
        chat_prompt_free(&prompt);
    }
    chat_format_close(format);
    tokenizer_close(t);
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
            use(t, &(struct chat_prompt){.drops_space = true}, (struct span){file.data, text_size});
            use(t, &(struct chat_prompt){.drops_space = true},
                (struct span){file.data + size - text_size, text_size});
        }
        tokenizer_close(t);
    }
    if (size && size <= SETTINGS_BYTES && data[0] == '{') {
        write_folder(file);
        chat_in_folder((struct span){file.data, text_size});
    }
    return 0;
}
