/* What a tokenizer is made of, and the readers that fill it in from each kind of file. */
#pragma once

#include <jansson.h>

#include "engine/text/tokenizer/added.h"
#include "engine/text/tokenizer/splitter.h"

enum { TOKENIZER_MAX_FILE_BYTES = 128 << 20 };

enum leading_space {
    SPACE_NEVER,
    SPACE_AT_START,
    SPACE_AFTER_ADDED, /* at the start, and after each added token */
};

enum token_role { ROLE_BOS, ROLE_EOS, ROLE_UNKNOWN, ROLE_PADDING, ROLE_COUNT };

struct tokenizer {
    struct lexicon lexicon;
    struct added_tokens added;
    struct splitter splitter;

    bool composes; /* text is put in Unicode's form NFC first */
    enum leading_space leading_space;
    bool space_only_if_missing;
    bool whole_words; /* see struct merger */
    bool emits_unknown;
    bool adds_bos;

    int32_t roles[ROLE_COUNT];
    char *role_texts[ROLE_COUNT];
};

/* The keys that name each role in a model's settings and in its template. */
extern const char *const token_role_names[ROLE_COUNT];

/* Sets a piece that is also looked for in text. `options` gives its id. */
bool tokenizer_add_token(struct tokenizer *t, struct span text, bool control,
                         struct added_token options, struct error *err);
/* Sets a piece of one of SentencePiece's types, which GGUF files use too. */
bool tokenizer_add_typed(struct tokenizer *t, int32_t id, struct span text, int type, float score,
                         struct error *err);
/* Makes a piece that there already is a control token. Any other id is ignored. */
bool tokenizer_make_control(struct tokenizer *t, int64_t id, struct error *err);
/* The id of a piece or an added token, or NO_TOKEN. Added tokens must be sorted. */
int32_t tokenizer_find(const struct tokenizer *t, const char *text);

enum {
    TYPE_NORMAL = 1,
    TYPE_UNKNOWN,
    TYPE_CONTROL,
    TYPE_USER_DEFINED,
    TYPE_UNUSED,
    TYPE_BYTE,
};

struct gguf;

/* Each fills in a tokenizer from tokenizer_new, for tokenizer_finish. A message says what is wrong
 * with "it", and the caller names the file. */
bool tokenizer_read_json(struct tokenizer *t, struct span file, struct error *err);
bool tokenizer_read_vocab_and_merges(struct tokenizer *t, struct span vocab, struct span merges,
                                     struct error *err);
bool tokenizer_read_sentencepiece(struct tokenizer *t, struct span file, struct error *err);
bool tokenizer_read_gguf(struct tokenizer *t, const struct gguf *g, struct error *err);
/* One entry of `added_tokens` or `added_tokens_decoder`. */
bool tokenizer_read_added(struct tokenizer *t, int64_t id, const json_t *entry, struct error *err);
/* Picks among the above, and applies the folder's settings. Its messages name the files. */
bool tokenizer_read_folder(struct tokenizer *t, const char *folder, struct error *err);

struct tokenizer *tokenizer_new(struct error *err);
bool tokenizer_finish(struct tokenizer *t, struct error *err);
