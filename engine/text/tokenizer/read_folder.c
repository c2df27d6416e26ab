/* A Hugging Face folder: whichever tokenizer files it has, and the settings that go with them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/text/tokenizer/parts.h"

enum { TOKENIZER_CONFIG, SPECIAL_TOKENS, ADDED_TOKENS, MODEL_CONFIG, GENERATION, SETTINGS_COUNT };

static const char *const settings_files[SETTINGS_COUNT] = {
    "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
    "config.json",           "generation_config.json",
};

struct folder {
    const char *path;
    json_t *settings[SETTINGS_COUNT];
    struct mapping files[2];
};

static bool map_file(struct folder *f, int slot, const char *name, struct span *bytes,
                     struct error *err)
{
    struct mapping *m = &f->files[slot];
    char *path = string_format("%s/%s", f->path, name);
    struct stat status;
    bool ok = path || fail_memory(err);
    if (ok && stat(path, &status) == 0 && status.st_size > TOKENIZER_MAX_FILE_BYTES)
        ok =
            fail(err, "%s is too large: the limit is %d MiB", name, TOKENIZER_MAX_FILE_BYTES >> 20);
    ok = ok && mapping_open(m, path, err);
    free(path);
    *bytes = (struct span){m->size ? (const char *)m->data : "", m->size};
    return ok && file_refuse_lfs_pointer(name, m->data, m->size, err);
}

/* As in transformers, a token that the settings list keeps any id that it has, and takes the next
 * one if the stated one is another's. */
static bool add_listed(struct tokenizer *t, int64_t id, const json_t *entry, struct error *err)
{
    const char *text = "";
    json_get_string(entry, "content", &text);
    int32_t known = tokenizer_find(t, text);
    if (known != NO_TOKEN)
        id = known;
    else if (id >= 0 && id < t->lexicon.count && t->lexicon.pieces[id].kind != PIECE_UNUSED)
        id = t->lexicon.count;
    return tokenizer_marker(t, text) != NO_TOKEN || tokenizer_read_added(t, id, entry, err);
}

typedef bool add_function(struct tokenizer *t, int64_t id, const json_t *entry, struct error *err);

static bool read_added_tokens(struct tokenizer *t, const struct folder *f, add_function *add,
                              struct error *err)
{
    const char *key;
    json_t *entry;
    json_t *listed = json_object_get(f->settings[TOKENIZER_CONFIG], "added_tokens_decoder");
    json_object_foreach (f->settings[ADDED_TOKENS], key, entry) {
        char number[24];
        int64_t id = NO_TOKEN;
        json_as_integer(entry, &id);
        snprintf(number, sizeof number, "%lld", (long long)id);
        json_t *token = json_pack("{s:s}", "content", key);
        bool ok = json_has(listed, number) || add(t, id, token, err);
        json_decref(token);
        if (!ok)
            return false;
    }
    json_object_foreach (listed, key, entry) {
        char *end;
        int64_t id = strtoll(key, &end, 10);
        if (!add(t, *end || end == key ? NO_TOKEN : id, entry, err))
            return false;
    }
    return true;
}

static bool read_sentencepiece(struct tokenizer *t, struct folder *f, struct error *err)
{
    struct span file;
    if (!map_file(f, 0, "tokenizer.model", &file, err) ||
        !tokenizer_read_sentencepiece(t, file, err))
        return false;
    const json_t *config = f->settings[TOKENIZER_CONFIG];
    if (json_is_false(json_object_get(config, "add_prefix_space")))
        t->leading_space = SPACE_NEVER;
    if (t->leading_space != SPACE_NEVER && json_is_false(json_object_get(config, "legacy"))) {
        t->leading_space = SPACE_AT_START;
        t->space_only_if_missing = true;
    }
    return read_added_tokens(t, f, tokenizer_read_added, err);
}

static bool read_vocab_and_merges(struct tokenizer *t, struct folder *f, struct error *err)
{
    const json_t *config = f->settings[TOKENIZER_CONFIG];
    const char *kind = "GPT2Tokenizer";
    json_get_string(config, "tokenizer_class", &kind);
    t->composes = !strncmp(kind, "Qwen2Tokenizer", 14);
    if (!t->composes && strncmp(kind, "GPT2Tokenizer", 13) != 0)
        return fail(err, "the tokenizer_class \"%s\" needs a tokenizer.json", kind);
    if (json_is_true(json_object_get(config, "add_prefix_space"))) {
        t->leading_space = SPACE_AFTER_ADDED;
        t->space_only_if_missing = true;
    }
    struct span vocab, merges;
    return map_file(f, 0, "vocab.json", &vocab, err) &&
           map_file(f, 1, "merges.txt", &merges, err) &&
           tokenizer_read_vocab_and_merges(t, vocab, merges, err) &&
           splitter_add(&t->splitter, t->composes ? SPLIT_WORDS(SPLIT_DIGIT) : SPLIT_GPT2, false,
                        err) &&
           read_added_tokens(t, f, tokenizer_read_added, err);
}

static bool read_json(struct tokenizer *t, struct folder *f, struct error *err)
{
    struct span file;
    return map_file(f, 0, "tokenizer.json", &file, err) && tokenizer_read_json(t, file, err) &&
           read_added_tokens(t, f, add_listed, err);
}

static bool read_pieces(struct tokenizer *t, struct folder *f, struct error *err)
{
    static const struct {
        const char *name;
        bool (*read)(struct tokenizer *t, struct folder *f, struct error *err);
    } kinds[] = {{"tokenizer.json", read_json},
                 {"tokenizer.model", read_sentencepiece},
                 {"vocab.json", read_vocab_and_merges}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (file_exists_in(f->path, kinds[i].name))
            return kinds[i].read(t, f, err) ||
                   fail(err, "cannot use %s/%s: %s", f->path, kinds[i].name, err->message);
    return fail(err,
                "%s has no tokenizer.json, tokenizer.model, or vocab.json with merges.txt; copy "
                "the model's tokenizer files there",
                f->path);
}

/* A setting names a token by its text, or by an object that holds the text. One that there is not
 * yet takes the next id, if the model has a row for that. */
static bool name_token(struct tokenizer *t, const struct folder *f, const json_t *setting,
                       int32_t *id, struct error *err)
{
    const char *text = json_string_value(setting);
    json_get_string(setting, "content", &text);
    int64_t rows = LEXICON_MAX_PIECES;
    json_get_integer(f->settings[MODEL_CONFIG], "vocab_size", &rows);
    *id = text ? tokenizer_find(t, text) : NO_TOKEN;
    if (*id != NO_TOKEN || !text || !*text || t->lexicon.count >= rows)
        return true;
    *id = t->lexicon.count;
    return tokenizer_add_token(t, (struct span){text, strlen(text)}, true,
                               (struct added_token){.id = *id}, err);
}

static void read_ids(struct tokenizer *t, const json_t *config)
{
    const json_t *ends = json_object_get(config, "eos_token_id");
    int64_t id;
    for (size_t i = 0; i < json_array_size(ends); i++)
        if (json_as_integer(json_array_get(ends, i), &id))
            tokenizer_mark_end(t, id);
    static const char *const keys[] = {[ROLE_BOS] = "bos_token_id", [ROLE_EOS] = "eos_token_id"};
    for (int role = ROLE_BOS; role <= ROLE_EOS; role++) {
        if (!json_get_integer(config, keys[role], &id) || id < 0 || id >= t->lexicon.count)
            continue;
        if (role == ROLE_EOS)
            tokenizer_mark_end(t, id);
        if (t->roles[role] == NO_TOKEN && (role == ROLE_EOS || t->adds_bos))
            t->roles[role] = (int32_t)id;
    }
}

static bool apply_settings(struct tokenizer *t, const struct folder *f, struct error *err)
{
    struct token_list controls = {0};
    bool ok = true;
    for (int file = SPECIAL_TOKENS; file >= TOKENIZER_CONFIG; file--) {
        added_tokens_sort(&t->added);
        for (int role = 0; ok && role < ROLE_COUNT; role++) {
            int32_t id;
            const json_t *setting = json_object_get(f->settings[file], token_role_names[role]);
            ok = name_token(t, f, setting, &id, err) && token_list_add(&controls, &id, 1, err);
            t->roles[role] = id == NO_TOKEN ? t->roles[role] : id;
            added_tokens_sort(&t->added);
        }
        const json_t *others = json_object_get(f->settings[file], "additional_special_tokens");
        others = others ? others : json_object_get(f->settings[file], "extra_special_tokens");
        for (size_t i = 0; ok && i < json_array_size(others); i++) {
            int32_t id;
            ok = name_token(t, f, json_array_get(others, i), &id, err) &&
                 token_list_add(&controls, &id, 1, err);
        }
    }
    for (int i = 0; ok && i < controls.count; i++)
        ok = tokenizer_make_control(t, controls.ids[i], err);
    token_list_free(&controls);
    json_get_flag(f->settings[TOKENIZER_CONFIG], "add_bos_token", &t->adds_bos);
    /* A fine-tune's config.json may keep its base's ids, so it counts only as a last resort. */
    bool has_ends = json_has(f->settings[GENERATION], "eos_token_id");
    read_ids(t, f->settings[has_ends ? GENERATION : MODEL_CONFIG]);
    return ok;
}

bool tokenizer_read_folder(struct tokenizer *t, const char *folder, struct error *err)
{
    struct folder f = {.path = folder};
    bool ok = true;
    for (int i = 0; ok && i < SETTINGS_COUNT; i++)
        ok = (f.settings[i] =
                  json_read_optional(folder, settings_files[i], MODEL_SETTINGS_MAX_BYTES, err));
    ok = ok && read_pieces(t, &f, err) && apply_settings(t, &f, err);
    for (int i = 0; i < SETTINGS_COUNT; i++)
        json_decref(f.settings[i]);
    for (size_t i = 0; i < COUNT_OF(f.files); i++)
        mapping_close(&f.files[i]);
    return ok;
}
