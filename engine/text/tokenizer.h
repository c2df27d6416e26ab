/* Text to tokens and back: byte-level BPE and SentencePiece, from any file that models ship. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

enum { TOKENIZER_MAX_TEXT_BYTES = 64 << 20, MODEL_SETTINGS_MAX_BYTES = 16 << 20, NO_TOKEN = -1 };

/* Starts as {0}. */
struct token_list {
    int32_t *ids;
    int count;
    size_t capacity;
};

bool token_list_add(struct token_list *list, const int32_t *ids, int count, struct error *err);
void token_list_free(struct token_list *list);

struct tokenizer;

/* `path` is a model's folder or a GGUF file. No weights are read. NULL on failure. Any number of
 * threads may use the result at once. */
struct tokenizer *tokenizer_open(const char *path, struct error *err);
void tokenizer_close(struct tokenizer *t);

/* One more than the largest id. A model may have more rows than this, which are no tokens; a
 * caller must check that it has no fewer than the ids that it is given. */
int tokenizer_size(const struct tokenizer *t);
/* The token that starts every sequence, or NO_TOKEN if the model wants none. */
int32_t tokenizer_bos(const struct tokenizer *t);
/* Whether the token ends a reply: any declared EOS, or a known end of turn. */
bool tokenizer_is_end(const struct tokenizer *t, int32_t token);
/* What the token adds to a text, borrowed: perhaps part of a character, and not terminated. Control
 * tokens and unknown ids add nothing. */
const char *tokenizer_bytes(const struct tokenizer *t, int32_t token, size_t *size);
/* Whether encoding puts a space before the text, which decoding should drop again. */
bool tokenizer_adds_space(const struct tokenizer *t);

enum encode_mode {
    ENCODE_PLAIN,    /* "<|im_end|>" is text like any other */
    ENCODE_CONTROLS, /* it is the control token */
};

/* Appends the tokens of `text`, which may be any bytes, to `out`. No BOS is added. */
bool tokenizer_encode(const struct tokenizer *t, const char *text, size_t size,
                      enum encode_mode mode, struct token_list *out, struct error *err);
/* The same, plain wherever `plain` [size] is not zero, and with control tokens elsewhere. */
bool tokenizer_encode_mixed(const struct tokenizer *t, const char *text, const char *plain,
                            size_t size, struct token_list *out, struct error *err);

/* For chat formats. A model's files do not flag all of its markers, so this keeps every added token
 * that `template` spells, such as <think>, out of plain text too. Call it before sharing `t`. */
void tokenizer_reserve_markers(struct tokenizer *t, const char *template);
/* The added or control token that is spelt `text`, or NO_TOKEN. */
int32_t tokenizer_marker(const struct tokenizer *t, const char *text);
/* The same, first making a control token of a normal piece that is spelt so, which is how some
 * converters leave a marker. Call it before sharing `t`. */
int32_t tokenizer_adopt_marker(struct tokenizer *t, const char *text);
/* The reverse, borrowed and not terminated. NULL for any other token. */
const char *tokenizer_marker_text(const struct tokenizer *t, int32_t token, size_t *size);
/* Has a marker decode as its spelling, though plain text never encodes to it. This and the next
 * ignore an id that is no token, and come before `t` is shared. */
void tokenizer_show_marker(struct tokenizer *t, int32_t token);
void tokenizer_mark_end(struct tokenizer *t, int64_t id);
/* Whether the model replies in the channels of OpenAI's Harmony. */
bool tokenizer_has_channels(const struct tokenizer *t);
/* How the model spells "bos_token", "eos_token", "unk_token" or "pad_token"; NULL if it has none.
 */
const char *tokenizer_named_token(const struct tokenizer *t, const char *name);
