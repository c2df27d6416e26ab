#include "engine/text/tokenizer/parts.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/formats/gguf.h"

const char *const token_role_names[ROLE_COUNT] = {"bos_token", "eos_token", "unk_token",
                                                  "pad_token"};

/* Files often declare only one of the tokens that end a turn. */
static const char *const known_ends[] = {
    "<|im_end|>",    "<|endoftext|>",
    "<|eot_id|>",    "<|eom_id|>",
    "<|end|>",       "<|end_of_text|>",
    "<end_of_turn>", "<|end_of_turn|>",
    "<|return|>",    "<|call|>",
    "<turn|>",       "<|tool_response>",
    "<eos>",         "<｜end▁of▁sentence｜>",
};

bool token_list_add(struct token_list *list, const int32_t *ids, int count, struct error *err)
{
    if (count > INT32_MAX - list->count ||
        !array_reserve(&list->ids, &list->capacity, list->count + count, sizeof *ids))
        return fail_memory(err);
    for (int i = 0; i < count; i++)
        list->ids[list->count++] = ids[i];
    return true;
}

void token_list_free(struct token_list *list)
{
    free(list->ids);
    *list = (struct token_list){0};
}

static bool is_token(const struct tokenizer *t, int64_t id)
{
    return id >= 0 && id < t->lexicon.count;
}

bool tokenizer_add_token(struct tokenizer *t, struct span text, bool control,
                         struct added_token options, struct error *err)
{
    return lexicon_set(&t->lexicon, options.id, text, control ? PIECE_CONTROL : PIECE_ADDED, err) &&
           added_tokens_add(&t->added, text, options, err);
}

bool tokenizer_add_typed(struct tokenizer *t, int32_t id, struct span text, int type, float score,
                         struct error *err)
{
    bool control = type == TYPE_CONTROL || type == TYPE_UNKNOWN;
    enum piece_kind kind = control                     ? PIECE_CONTROL
                           : type == TYPE_USER_DEFINED ? PIECE_ADDED
                           : type == TYPE_UNUSED       ? PIECE_UNUSED
                                                       : PIECE_NORMAL;
    if (!lexicon_set(&t->lexicon, id, text, kind, err))
        return false;
    t->lexicon.pieces[id].score = score;
    if (type == TYPE_UNKNOWN && t->roles[ROLE_UNKNOWN] == NO_TOKEN)
        t->roles[ROLE_UNKNOWN] = id;
    return (!control && kind != PIECE_ADDED) ||
           added_tokens_add(&t->added, lexicon_bytes(&t->lexicon, id),
                            (struct added_token){.id = id}, err);
}

bool tokenizer_make_control(struct tokenizer *t, int64_t id, struct error *err)
{
    if (!is_token(t, id))
        return true;
    struct piece *piece = &t->lexicon.pieces[id];
    bool listed = piece->kind == PIECE_CONTROL || piece->kind == PIECE_ADDED;
    if (!listed && (piece->kind != PIECE_NORMAL || piece->size < 3))
        return true; /* a newline or a letter stays text, whatever role it was given */
    piece->kind = PIECE_CONTROL;
    piece->reserved = true;
    return listed || added_tokens_add(&t->added, lexicon_bytes(&t->lexicon, (int32_t)id),
                                      (struct added_token){.id = (int32_t)id}, err);
}

int32_t tokenizer_marker(const struct tokenizer *t, const char *text)
{
    size_t size = strlen(text);
    const struct added_token *added = added_tokens_match(&t->added, (struct span){text, size});
    return added && added->size == size ? added->id : NO_TOKEN;
}

int32_t tokenizer_find(const struct tokenizer *t, const char *text)
{
    int32_t id = tokenizer_marker(t, text);
    return id != NO_TOKEN ? id : lexicon_find(&t->lexicon, text, strlen(text));
}

void tokenizer_mark_end(struct tokenizer *t, int64_t id)
{
    if (is_token(t, id))
        t->lexicon.pieces[id].ends_reply = true;
}

struct tokenizer *tokenizer_new(struct error *err)
{
    struct tokenizer *t = calloc(1, sizeof *t);
    if (!t)
        fail_memory(err);
    for (int role = 0; t && role < ROLE_COUNT; role++)
        t->roles[role] = NO_TOKEN;
    return t;
}

/* Two spellings that end a turn only in some vocabularies. */
static void settle_doubtful_ends(struct tokenizer *t)
{
    if (tokenizer_find(t, "</b>") == NO_TOKEN) /* else it is one of the tags of HTML */
        tokenizer_mark_end(t, tokenizer_find(t, "</s>"));
    if (tokenizer_has_channels(t))
        t->lexicon.pieces[tokenizer_marker(t, "<|end|>")].ends_reply = false;
}

/* "<|...|>", with plain or full-width bars, is a marker whatever the file says. */
static void reserve_barred_tokens(struct tokenizer *t)
{
    for (size_t i = 0; i < t->added.count; i++) {
        const struct added_token *token = &t->added.tokens[i];
        if (token->size > 4 && token->text[token->size - 1] == '>' &&
            (!memcmp(token->text, "<|", 2) || !memcmp(token->text, "<\xef\xbd\x9c", 4)))
            t->lexicon.pieces[token->id].reserved = true;
    }
}

bool tokenizer_finish(struct tokenizer *t, struct error *err)
{
    int32_t ends[COUNT_OF(known_ends) + 1] = {t->roles[ROLE_EOS]};
    added_tokens_sort(&t->added);
    for (size_t i = 0; i < COUNT_OF(known_ends); i++)
        ends[i + 1] = tokenizer_find(t, known_ends[i]);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        tokenizer_mark_end(t, ends[i]);
        if (!tokenizer_make_control(t, ends[i], err))
            return false;
    }
    if (!tokenizer_make_control(t, t->roles[ROLE_BOS], err))
        return false;
    added_tokens_sort(&t->added);
    settle_doubtful_ends(t);
    reserve_barred_tokens(t);
    for (int role = 0; role < ROLE_COUNT; role++) {
        if (t->roles[role] == NO_TOKEN)
            continue;
        struct span text = lexicon_bytes(&t->lexicon, t->roles[role]);
        if (!(t->role_texts[role] = strndup(text.data, text.size)))
            return fail_memory(err);
    }
    return true;
}

static bool read_gguf_file(struct tokenizer *t, const char *path, struct error *err)
{
    struct gguf *g = gguf_open(path, err);
    bool ok = g && (tokenizer_read_gguf(t, g, err) ||
                    fail(err, "cannot use the tokenizer in %s: %s", path, err->message));
    gguf_close(g);
    return ok;
}

struct tokenizer *tokenizer_open(const char *path, struct error *err)
{
    struct stat status;
    bool folder = stat(path, &status) == 0 && S_ISDIR(status.st_mode);
    struct tokenizer *t = tokenizer_new(err);
    if (t && (folder ? tokenizer_read_folder : read_gguf_file)(t, path, err) &&
        tokenizer_finish(t, err))
        return t;
    tokenizer_close(t);
    return NULL;
}

void tokenizer_close(struct tokenizer *t)
{
    if (!t)
        return;
    lexicon_free(&t->lexicon);
    added_tokens_free(&t->added);
    splitter_free(&t->splitter);
    for (int role = 0; role < ROLE_COUNT; role++)
        free(t->role_texts[role]);
    free(t);
}

int tokenizer_size(const struct tokenizer *t)
{
    return t->lexicon.count;
}

int32_t tokenizer_bos(const struct tokenizer *t)
{
    return t->adds_bos ? t->roles[ROLE_BOS] : NO_TOKEN;
}

bool tokenizer_is_end(const struct tokenizer *t, int32_t token)
{
    return is_token(t, token) && t->lexicon.pieces[token].ends_reply;
}

const char *tokenizer_bytes(const struct tokenizer *t, int32_t token, size_t *size)
{
    enum piece_kind kind = is_token(t, token) ? t->lexicon.pieces[token].kind : PIECE_UNUSED;
    struct span bytes = {"", 0};
    if (kind != PIECE_UNUSED && kind != PIECE_CONTROL)
        bytes = lexicon_bytes(&t->lexicon, token);
    *size = bytes.size;
    return bytes.data;
}

bool tokenizer_adds_space(const struct tokenizer *t)
{
    return t->leading_space != SPACE_NEVER;
}

void tokenizer_reserve_markers(struct tokenizer *t, const char *template)
{
    const char *end = template + strlen(template);
    for (const char *at = template; (at = strpbrk(at, "<[")); at++) {
        const struct added_token *token =
            added_tokens_match(&t->added, (struct span){at, end - at});
        if (token && token->size > 2)
            t->lexicon.pieces[token->id].reserved = true;
    }
}

int32_t tokenizer_adopt_marker(struct tokenizer *t, const char *text)
{
    if (tokenizer_marker(t, text) == NO_TOKEN)
        tokenizer_make_control(t, tokenizer_find(t, text), &(struct error){0});
    added_tokens_sort(&t->added);
    return tokenizer_marker(t, text);
}

const char *tokenizer_marker_text(const struct tokenizer *t, int32_t token, size_t *size)
{
    enum piece_kind kind = is_token(t, token) ? t->lexicon.pieces[token].kind : PIECE_UNUSED;
    if (kind != PIECE_ADDED && kind != PIECE_CONTROL)
        return NULL;
    struct span text = lexicon_bytes(&t->lexicon, token);
    *size = text.size;
    return text.data;
}

void tokenizer_show_marker(struct tokenizer *t, int32_t token)
{
    if (!is_token(t, token))
        return;
    t->lexicon.pieces[token].kind = PIECE_ADDED;
    t->lexicon.pieces[token].reserved = true;
}

bool tokenizer_has_channels(const struct tokenizer *t)
{
    return tokenizer_marker(t, "<|channel|>") != NO_TOKEN &&
           tokenizer_marker(t, "<|message|>") != NO_TOKEN &&
           tokenizer_marker(t, "<|end|>") != NO_TOKEN;
}

const char *tokenizer_named_token(const struct tokenizer *t, const char *name)
{
    for (int role = 0; role < ROLE_COUNT; role++)
        if (!strcmp(name, token_role_names[role]))
            return t->role_texts[role];
    return NULL;
}
