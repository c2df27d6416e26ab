#include "data/models/choice.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "data/models/name.h"
#include "engine/base/buffer.h"

enum { PART_SUFFIX_BYTES = sizeof "-00001-of-00003" - 1, PART_LIMIT = 10000 };

static const char *const description_files[] = {
    "config.json",        "generation_config.json",  "tokenizer_config.json",
    "added_tokens.json",  "special_tokens_map.json", "chat_template.jinja",
    "chat_template.json", "tokenizer.json",          "tokenizer.model",
};
static const char *const older_tokenizer_files[] = {"vocab.json", "merges.txt"};
static const char *const weight_files[] = {"model.safetensors", "model.safetensors.index.json",
                                           "pytorch_model.bin", "pytorch_model.bin.index.json"};
static const char *const default_tags[] = {"Q4_K_M", "Q4_0", "Q4", "Q8_0"};

static bool stays_inside(const char *name)
{
    for (const char *c = name; *c; c++)
        if (iscntrl((unsigned char)*c) || *c == '\\')
            return false;
    return name[0] && name[0] != '/' && name[0] != '.' && !strstr(name, "/.");
}

static bool choose(const struct listing *files, const char *name, struct listing *chosen,
                   struct error *err)
{
    if (!stays_inside(name))
        return fail(err, "the file name \"%s\" points outside the model's folder", name);
    if (listing_find(chosen, name))
        return true;
    const struct listed_file *file = listing_find(files, name);
    if (!file)
        return fail(err, "its file %s is missing", name);
    if (chosen->count >= PART_LIMIT)
        return fail(err, "it has too many files: the limit is %d", PART_LIMIT);
    struct listed_file *copy = listing_add(chosen, name, file->bytes);
    if (!copy)
        return fail_memory(err);
    memcpy(copy->hash, file->hash, sizeof copy->hash);
    return true;
}

static bool choose_present(const struct listing *files, const char *const *names, size_t count,
                           struct listing *chosen, struct error *err)
{
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++)
        ok = !listing_find(files, names[i]) || choose(files, names[i], chosen, err);
    return ok;
}

/* Where "-00001-of-00003" starts in a GGUF's name; NULL if it is in one part. */
static const char *part_suffix(const char *path)
{
    size_t size = strlen(path), tail = PART_SUFFIX_BYTES + strlen(".gguf");
    if (size < tail || !ends_with(path, ".gguf"))
        return NULL;
    const char *suffix = path + size - tail;
    bool fits = suffix[0] == '-' && strspn(suffix + 1, "0123456789") == 5 &&
                starts_with(suffix + 6, "-of-") && strspn(suffix + 10, "0123456789") == 5;
    return fits ? suffix : NULL;
}

size_t gguf_stem_size(const char *path)
{
    const char *suffix = part_suffix(path);
    if (suffix)
        return suffix - path;
    return strlen(path) - (ends_with(path, ".gguf") ? strlen(".gguf") : 0);
}

void gguf_name_first_part(char *path)
{
    const char *suffix = part_suffix(path);
    for (int i = 1; suffix && i <= 5; i++)
        path[suffix - path + i] = i < 5 ? '0' : '1';
}

bool gguf_is_model(const char *path)
{
    const char *suffix = part_suffix(path), *file = basename(path);
    return ends_with(file, ".gguf") && (!suffix || starts_with(suffix, "-00001")) &&
           !strcasestr(file, "mmproj") && !starts_with(file, "mtp-") &&
           !starts_with(file, "imatrix") && !ends_with(file, "imatrix.gguf");
}

/* As a whole word, so that Q4_K is not in Q4_K_M, nor F16 in BF16. */
static bool has_tag(const char *path, const char *tag)
{
    for (const char *at = path; (at = strcasestr(at, tag)); at++)
        if ((at == path || strchr("-._/", at[-1])) && strchr("-./", at[strlen(tag)]))
            return true;
    return false;
}

/* Of several, the one with the fewest other marks in its name. */
static const struct listed_file *find_tagged(const struct listing *files, const char *tag)
{
    const struct listed_file *best = listing_find(files, tag);
    if (best && gguf_is_model(tag))
        return best;
    best = NULL;
    for (size_t i = 0; i < files->count; i++) {
        const struct listed_file *file = &files->items[i];
        if (gguf_is_model(file->name) && has_tag(file->name, tag) &&
            (!best || gguf_stem_size(file->name) < gguf_stem_size(best->name)))
            best = file;
    }
    return best;
}

char *gguf_tag(const struct listing *files, const char *path)
{
    const char *end = path + gguf_stem_size(path), *start = end;
    while (start > path && !strchr("-./", start[-1]))
        start--;
    char *tag = strndup(start, end - start);
    const struct listed_file *found = tag && *tag ? find_tagged(files, tag) : NULL;
    if (found && strcmp(found->name, path) == 0)
        return tag;
    free(tag);
    return strdup(basename(path));
}

bool gguf_choose_parts(const struct listing *files, const struct listed_file *first,
                       struct listing *parts, struct error *err)
{
    const char *suffix = part_suffix(first->name);
    long count = suffix ? strtol(suffix + strlen("-00001-of-"), NULL, 10) : 1;
    bool ok = choose(files, first->name, parts, err);
    for (long part = 2; ok && part <= count; part++) {
        char *name = string_format("%.*s-%05ld%s", (int)(suffix - first->name), first->name, part,
                                   suffix + strlen("-00001"));
        ok = name ? choose(files, name, parts, err) : fail_memory(err);
        free(name);
    }
    return ok;
}

static const struct listed_file *find_default(const struct listing *files)
{
    const struct listed_file *found = NULL;
    for (size_t i = 0; !found && i < COUNT_OF(default_tags); i++)
        found = find_tagged(files, default_tags[i]);
    if (found)
        return found;
    for (size_t i = 0; i < files->count; i++) {
        if (!gguf_is_model(files->items[i].name))
            continue;
        if (found)
            return NULL;
        found = &files->items[i];
    }
    return found;
}

static bool fail_with_tags(const struct listing *files, const char *tag, struct error *err)
{
    struct buffer tags = {0};
    for (size_t i = 0; i < files->count && tags.size < sizeof err->message / 2; i++) {
        const char *path = files->items[i].name;
        char *other = gguf_is_model(path) ? gguf_tag(files, path) : NULL;
        if (other)
            buffer_printf(&tags, "%s:%s", tags.size ? ", " : "", other);
        free(other);
    }
    if (tags.size && tag)
        fail(err, "it has no %s file; end the name with one of %s", tag, tags.data);
    else if (tags.size)
        fail(err, "it holds several models; end the name with one of %s", tags.data);
    else if (tag)
        fail(err, "it has no GGUF files; leave out :%s", tag);
    else
        fail(err, "it has no model: no config.json with safetensors or PyTorch weights, no GGUF");
    buffer_free(&tags);
    return false;
}

static bool choose_gguf(const struct listing *files, const char *tag, struct choice *choice,
                        struct error *err)
{
    const struct listed_file *first = tag ? find_tagged(files, tag) : find_default(files);
    if (!first)
        return fail_with_tags(files, tag, err);
    if (!gguf_choose_parts(files, first, &choice->files, err))
        return false;
    choice->source = choice->files.items[0].name;
    choice->has_weights = true;
    bool ok = true;
    for (size_t i = 0; ok && i < files->count; i++) /* PowerInfer's firing counts */
        if (starts_with(files->items[i].name, "activation/activation_"))
            ok = choose(files, files->items[i].name, &choice->files, err);
    return ok;
}

static const char *weights_name(const struct listing *files)
{
    for (size_t i = 0; i < COUNT_OF(weight_files); i++)
        if (listing_find(files, weight_files[i]))
            return weight_files[i];
    return NULL;
}

static bool has_tokenizer(const struct listing *files)
{
    return listing_find(files, "tokenizer.json") || listing_find(files, "tokenizer.model") ||
           (listing_find(files, "vocab.json") && listing_find(files, "merges.txt"));
}

static bool wants_folder(const struct listing *files, const char *name, enum store_need need)
{
    bool described = need == STORE_DESCRIPTION && has_tokenizer(files) && !find_default(files);
    return !name_tag(name) && listing_find(files, "config.json") &&
           (weights_name(files) || described);
}

const char *choice_index_name(const struct listing *files, const char *name, enum store_need need)
{
    bool wanted = need == STORE_WEIGHTS && wants_folder(files, name, need);
    return wanted && ends_with(weights_name(files), ".json") ? weights_name(files) : NULL;
}

static bool choose_shards(const struct listing *files, const json_t *index, struct listing *chosen,
                          struct error *err)
{
    json_t *map = json_object_get(index, "weight_map"), *file;
    const char *tensor;
    if (json_object_size(map) == 0)
        return fail(err, "its index of weights has no weight_map");
    json_object_foreach (map, tensor, file) {
        if (!json_is_string(file))
            return fail(err, "its index of weights names no file for %s", tensor);
        if (!choose(files, json_string_value(file), chosen, err))
            return false;
    }
    return true;
}

static bool choose_folder(const struct listing *files, enum store_need need, const json_t *index,
                          struct choice *choice, struct error *err)
{
    struct listing *chosen = &choice->files;
    if (!has_tokenizer(files))
        return fail(err, "it has no tokenizer.json, tokenizer.model, or vocab.json and merges.txt");
    choice->has_weights = need == STORE_WEIGHTS;
    bool ok = choose_present(files, description_files, COUNT_OF(description_files), chosen, err) &&
              (listing_find(files, "tokenizer.json") ||
               choose_present(files, older_tokenizer_files, COUNT_OF(older_tokenizer_files), chosen,
                              err));
    choice->described = chosen->count;
    return ok && (!choice->has_weights || choose(files, weights_name(files), chosen, err)) &&
           (!index || choose_shards(files, index, chosen, err));
}

static bool has_adapter(const struct listing *files)
{
    return listing_find(files, "adapter_model.safetensors") ||
           listing_find(files, "adapter_model.bin");
}

bool choice_make(const struct listing *files, const char *name, enum store_need need,
                 const json_t *index, struct choice *choice, struct error *err)
{
    *choice = (struct choice){.source = ""};
    bool folder = wants_folder(files, name, need);
    bool ok = folder ? choose_folder(files, need, index, choice, err)
                     : choose_gguf(files, name_tag(name), choice, err);
    if ((folder ? need == STORE_WEIGHTS : !ok && !name_tag(name)) && has_adapter(files))
        ok = fail(err, "it holds an adapter (LoRA), which Hearth does not apply; choose a "
                       "repository of the merged model, or merge it with PEFT's merge_and_unload");
    return ok || fail(err, "cannot use %s: %s", name, err->message);
}
