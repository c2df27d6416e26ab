/* Hugging Face's tokenizer.json, and the older vocab.json with merges.txt. */
#include <string.h>

#include "engine/base/json.h"
#include "engine/text/tokenizer/json_cursor.h"
#include "engine/text/tokenizer/parts.h"

/* tokenizer.json, with its two big tables taken out. */
struct outline {
    struct buffer rest;
    const char *copied; /* the file up to here is in `rest` */
    struct span vocab, merges;
    size_t merge_count;
};

static bool span_is(struct span span, const char *text)
{
    return span.size == strlen(text) && !memcmp(span.data, text, span.size);
}

static void outline_object(struct json_cursor *c, bool in_model, struct outline *o)
{
    struct buffer scratch = {0};
    for (size_t i = 0; json_cursor_item(c, '{', i); i++) {
        struct span key = json_cursor_key(c, &scratch);
        if (!in_model && span_is(key, "model")) {
            outline_object(c, true, o);
            continue;
        }
        size_t commas;
        struct span value = json_cursor_skip(c, &commas);
        if (in_model && span_is(key, "vocab")) {
            o->vocab = value;
        } else if (in_model && span_is(key, "merges")) {
            o->merges = value;
            o->merge_count = commas + 1;
        } else {
            continue;
        }
        buffer_append(&o->rest, o->copied, value.data - o->copied);
        buffer_add(&o->rest, "null");
        o->copied = c->next;
    }
    buffer_free(&scratch);
}

static json_t *parse_outline(struct span file, struct outline *o, struct error *err)
{
    struct json_cursor c = json_cursor_over(file);
    o->copied = c.next;
    outline_object(&c, false, o);
    if (c.failed) {
        /* Let jansson say what is wrong. */
        json_t *whole = json_parse(file.data, file.size, "it", err);
        if (whole)
            fail(err, "it has no \"model\" object in UTF-8");
        json_decref(whole);
        return NULL;
    }
    buffer_append(&o->rest, o->copied, c.end - o->copied);
    json_t *root = NULL;
    if (!o->rest.failed || fail_memory(err))
        root = json_parse(o->rest.data, o->rest.size, "it", err);
    return root;
}

static bool read_vocab(struct lexicon *l, struct span text, struct error *err)
{
    struct json_cursor c = json_cursor_over(text);
    struct buffer scratch = {0};
    bool ok = true;
    for (size_t i = 0; ok && json_cursor_item(&c, '{', i); i++) {
        struct span piece = json_cursor_key(&c, &scratch);
        int64_t id = json_cursor_integer(&c);
        ok = c.failed || lexicon_set(l, id, piece, PIECE_NORMAL, err);
    }
    buffer_free(&scratch);
    return ok && (!c.failed || fail(err, "its vocabulary is damaged; download it again"));
}

/* Merges are "left right" in older files, and pairs in newer ones. */
static bool read_merges(struct lexicon *l, struct span text, struct error *err)
{
    struct json_cursor c = json_cursor_over(text);
    struct buffer scratch[2] = {0};
    size_t count = 0;
    for (; json_cursor_item(&c, '[', count); count++) {
        bool pair = json_cursor_take(&c, '['), added;
        struct span left = json_cursor_string(&c, &scratch[0]);
        if (pair) {
            c.failed |= !json_cursor_take(&c, ',');
            added = lexicon_add_merge(l, left, json_cursor_string(&c, &scratch[1]));
            c.failed |= !json_cursor_take(&c, ']');
        } else {
            added = lexicon_add_merge_line(l, left);
        }
        /* Converted SentencePiece models list merges of byte pieces, which text never reaches. */
        c.failed |= !added && l->spelling == SPELLING_BYTE_LEVEL;
    }
    buffer_free(&scratch[0]);
    buffer_free(&scratch[1]);
    return !c.failed || fail(err, "its merge number %zu is damaged; download it again", count);
}

static const char *type_of(const json_t *step)
{
    const char *type = "with no type";
    json_get_string(step, "type", &type);
    return type;
}

static bool flag_of(const json_t *object, const char *key, bool otherwise)
{
    json_get_flag(object, key, &otherwise);
    return otherwise;
}

static bool unsupported(const char *what, const char *name, struct error *err)
{
    return fail(err, "its %s \"%s\" is not supported", what, name);
}

typedef bool step_function(struct tokenizer *t, const json_t *step, struct error *err);

/* Applies a step, or each of a Sequence, whose list is under `key`. */
static bool read_steps(struct tokenizer *t, const json_t *step, const char *key,
                       step_function *read, struct error *err)
{
    if (!step || json_is_null(step))
        return true;
    if (!json_member_is(step, "type", "Sequence"))
        return read(t, step, err);
    const json_t *list = json_object_get(step, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!read_steps(t, json_array_get(list, i), key, read, err))
            return false;
    return true;
}

static bool read_normalizer(struct tokenizer *t, const json_t *step, struct error *err)
{
    const char *type = type_of(step);
    if (!strcmp(type, "NFC"))
        t->composes = true;
    else if (!strcmp(type, "Prepend") && json_member_is(step, "prepend", SENTENCEPIECE_SPACE))
        t->leading_space = SPACE_AFTER_ADDED;
    else if (!strcmp(type, "Replace") && json_member_is(step, "content", SENTENCEPIECE_SPACE) &&
             json_member_is(json_object_get(step, "pattern"), "String", " "))
        t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    else
        return unsupported("normalizer", type, err);
    return true;
}

static bool read_metaspace(struct tokenizer *t, const json_t *step, struct error *err)
{
    if (!json_member_is(step, "replacement", SENTENCEPIECE_SPACE))
        return unsupported("pre-tokenizer", "Metaspace with another replacement", err);
    t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    bool never =
        json_member_is(step, "prepend_scheme", "never") || !flag_of(step, "add_prefix_space", true);
    if (!never && t->leading_space == SPACE_NEVER) {
        bool first = json_member_is(step, "prepend_scheme", "first");
        t->leading_space = first ? SPACE_AT_START : SPACE_AFTER_ADDED;
        t->space_only_if_missing = true;
    }
    return !flag_of(step, "split", true) || splitter_add(&t->splitter, " [^ ]*", false, err);
}

static bool read_split(struct tokenizer *t, const json_t *step, struct error *err)
{
    const json_t *pattern = json_object_get(step, "pattern");
    if (t->lexicon.spelling == SPELLING_SENTENCEPIECE && json_member_is(pattern, "String", " "))
        return true; /* the reference has replaced every space by now */
    const char *text, *behavior = "";
    json_get_string(step, "behavior", &behavior);
    /* Keeping only the matches is another way to say Isolated, as such patterns match all text. */
    if (strcmp(behavior, flag_of(step, "invert", false) ? "Removed" : "Isolated") != 0)
        return unsupported("Split behavior", behavior, err);
    bool literal = json_get_string(pattern, "String", &text);
    if (!literal && !json_get_string(pattern, "Regex", &text))
        return fail(err, "its Split pre-tokenizer has no pattern");
    return splitter_add(&t->splitter, text, literal, err);
}

static bool read_pre_tokenizer(struct tokenizer *t, const json_t *step, struct error *err)
{
    const char *type = type_of(step), *pattern;
    if (!strcmp(type, "Metaspace"))
        return read_metaspace(t, step, err);
    if (!strcmp(type, "Split"))
        return read_split(t, step, err);
    if (!strcmp(type, "ByteLevel")) {
        if (flag_of(step, "add_prefix_space", true)) {
            if (t->splitter.count)
                return unsupported("pre-tokenizer", "ByteLevel with a space before each word", err);
            t->leading_space = SPACE_AFTER_ADDED;
            t->space_only_if_missing = true;
        }
        t->splitter.after_byte_level = true;
        pattern = flag_of(step, "use_regex", true) ? SPLIT_GPT2 : NULL;
    } else if (!strcmp(type, "Digits")) {
        /* After ByteLevel, as in Falcon, the reference sees no digits but ASCII's. */
        static const char *const patterns[2][2] = {{SPLIT_DIGIT "+", SPLIT_DIGIT},
                                                   {"[0-9]+", "[0-9]"}};
        pattern = patterns[t->splitter.after_byte_level][flag_of(step, "individual_digits", false)];
    } else if (!strcmp(type, "Punctuation") && json_member_is(step, "behavior", "Contiguous")) {
        pattern = SPLIT_PUNCTUATION "+";
    } else if (!strcmp(type, "Punctuation") && json_member_is(step, "behavior", "Isolated")) {
        pattern = SPLIT_PUNCTUATION;
    } else {
        return unsupported("pre-tokenizer", type, err);
    }
    return !pattern || splitter_add(&t->splitter, pattern, false, err);
}

/* All that matters here is whether a sequence starts with a special token. */
static bool read_post_processor(struct tokenizer *t, const json_t *step, struct error *err)
{
    (void)err;
    const json_t *first = json_array_get(json_object_get(step, "single"), 0);
    const char *name;
    if (json_get_string(json_object_get(first, "SpecialToken"), "id", &name)) {
        t->roles[ROLE_BOS] = tokenizer_find(t, name);
        t->adds_bos = true;
    }
    return true;
}

static bool check_model(const json_t *model, struct error *err)
{
    if (json_has(model, "type") && !json_member_is(model, "type", "BPE"))
        return unsupported("model type", type_of(model), err);
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < COUNT_OF(affixes); i++)
        if (json_string_length(json_object_get(model, affixes[i])))
            return unsupported("setting", affixes[i], err);
    return true;
}

bool tokenizer_read_added(struct tokenizer *t, int64_t id, const json_t *entry, struct error *err)
{
    const char *text;
    if (!json_get_string(entry, "content", &text) || id < 0 || id >= LEXICON_MAX_PIECES)
        return fail(err, "an added token lacks its text, or an id from 0 to %d",
                    LEXICON_MAX_PIECES - 1);
    struct added_token options = {.id = (int32_t)id,
                                  .strips_left = flag_of(entry, "lstrip", false),
                                  .strips_right = flag_of(entry, "rstrip", false),
                                  .single_word = flag_of(entry, "single_word", false)};
    return tokenizer_add_token(t, (struct span){text, strlen(text)},
                               flag_of(entry, "special", false), options, err);
}

static bool read_tables(struct tokenizer *t, const json_t *root, const struct outline *o,
                        struct error *err)
{
    if (!o->vocab.size || !o->merges.size)
        return fail(err, "it lacks the vocabulary and merges of a BPE model");
    bool ok = read_vocab(&t->lexicon, o->vocab, err) &&
              lexicon_index(&t->lexicon, o->merge_count, err) &&
              read_merges(&t->lexicon, o->merges, err);
    const json_t *added = json_object_get(root, "added_tokens");
    for (size_t i = 0; ok && i < json_array_size(added); i++) {
        int64_t id = NO_TOKEN;
        json_get_integer(json_array_get(added, i), "id", &id);
        ok = tokenizer_read_added(t, id, json_array_get(added, i), err);
    }
    added_tokens_sort(&t->added);
    return ok;
}

static bool read_parts(struct tokenizer *t, const json_t *root, const struct outline *o,
                       struct error *err)
{
    const json_t *model = json_object_get(root, "model");
    if (flag_of(model, "byte_fallback", false) && !json_has(root, "pre_tokenizer"))
        t->lexicon.spelling = SPELLING_SENTENCEPIECE;
    if (!check_model(model, err) ||
        !read_steps(t, json_object_get(root, "normalizer"), "normalizers", read_normalizer, err) ||
        !read_steps(t, json_object_get(root, "pre_tokenizer"), "pretokenizers", read_pre_tokenizer,
                    err) ||
        !read_tables(t, root, o, err))
        return false;
    if (t->lexicon.spelling == SPELLING_BYTE_LEVEL && t->lexicon.byte_tokens[' '] == NO_TOKEN)
        return fail(err, "it is neither byte-level BPE nor SentencePiece");
    const char *unknown;
    if ((t->emits_unknown = json_get_string(model, "unk_token", &unknown)))
        t->roles[ROLE_UNKNOWN] = tokenizer_find(t, unknown);
    t->whole_words = flag_of(model, "ignore_merges", false);
    return read_steps(t, json_object_get(root, "post_processor"), "processors", read_post_processor,
                      err);
}

bool tokenizer_read_json(struct tokenizer *t, struct span file, struct error *err)
{
    struct outline outline = {0};
    json_t *root = parse_outline(file, &outline, err);
    bool ok = root && read_parts(t, root, &outline, err);
    json_decref(root);
    buffer_free(&outline.rest);
    return ok;
}

/* Takes the first line off `text`, without its ending. */
static struct span take_line(struct span *text)
{
    const char *newline = memchr(text->data, '\n', text->size);
    struct span line = {text->data, newline ? (size_t)(newline - text->data) : text->size};
    size_t taken = line.size + (newline != NULL);
    *text = (struct span){text->data + taken, text->size - taken};
    line.size -= line.size && line.data[line.size - 1] == '\r';
    return line;
}

bool tokenizer_read_vocab_and_merges(struct tokenizer *t, struct span vocab, struct span merges,
                                     struct error *err)
{
    size_t lines = 0;
    for (struct span rest = merges; rest.size; lines++)
        take_line(&rest);
    if (!read_vocab(&t->lexicon, vocab, err) || !lexicon_index(&t->lexicon, lines, err))
        return false;
    for (size_t number = 1; merges.size; number++) {
        struct span line = take_line(&merges);
        bool heading = number == 1 && memmem(line.data, line.size, "#version", 8);
        if (line.size && !heading && !lexicon_add_merge_line(&t->lexicon, line))
            return fail(err, "line %zu of merges.txt is not two of its tokens; download both again",
                        number);
    }
    return t->lexicon.merge_count || fail(err, "merges.txt is empty; download it again");
}
