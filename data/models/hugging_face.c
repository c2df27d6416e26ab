/* The cache of Hugging Face's tools. A snapshot there may hold any part of its repository. */
#include <stdlib.h>
#include <string.h>

#include "data/models/choice.h"
#include "data/models/hash.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/json.h"

#define FOLDER_PREFIX "models--"

enum { SNAPSHOT_DEPTH = 2, REFERENCE_LIMIT_BYTES = 256, CONFIG_LIMIT_BYTES = 1 << 20 };

char *hugging_face_path(const char *name, struct error *err)
{
    const char *home = paths_variable("HF_HOME");
    char *usual = home ? NULL : paths_beside(PLACE_CACHE, "huggingface", err);
    char *path = paths_join(home ? home : usual, name, err);
    free(usual);
    return path;
}

static char *cache_folder(void)
{
    struct error ignored;
    const char *folder = paths_variable("HF_HUB_CACHE");
    return folder ? strdup(folder) : hugging_face_path("hub", &ignored);
}

/* "owner/repo" from "models--owner--repo"; NULL for any other folder. */
static char *repository_of(const char *folder)
{
    const char *owner = starts_with(folder, FOLDER_PREFIX) ? folder + strlen(FOLDER_PREFIX) : "";
    const char *dashes = strstr(owner, "--");
    return dashes ? string_format("%.*s/%s", (int)(dashes - owner), owner, dashes + 2) : NULL;
}

struct snapshot {
    char *repository, *path;
    struct listing files;
};

static void snapshot_close(struct snapshot *s)
{
    free(s->repository);
    free(s->path);
    listing_free(&s->files);
}

/* It has no files unless its repository is `wanted`, or that is NULL. */
static struct snapshot snapshot_open(const char *cache, const char *folder, const char *wanted,
                                     const char *revision)
{
    struct snapshot s = {.repository = repository_of(folder)};
    if (!s.repository || (wanted && strcasecmp(s.repository, wanted) != 0))
        return s;
    struct error ignored;
    struct buffer commit = {0};
    char *reference = string_format("%s/%s/refs/%s", cache, folder, revision);
    if (hash_is_valid(revision))
        buffer_add(&commit, revision);
    else if (reference && file_read(reference, REFERENCE_LIMIT_BYTES, &commit, &ignored))
        buffer_truncate(&commit, strcspn(buffer_text(&commit), " \r\n/"));
    if (commit.size)
        s.path = string_format("%s/%s/snapshots/%s", cache, folder, commit.data);
    s.files = folder_files(s.path, SNAPSHOT_DEPTH);
    free(reference);
    buffer_free(&commit);
    return s;
}

/* The source, if the snapshot has all that the model needs. */
static char *snapshot_source(const struct snapshot *s, const char *name, enum store_need need,
                             uint64_t *bytes)
{
    struct error ignored;
    struct choice choice = {0};
    const char *index_name = choice_index_name(&s->files, name, need);
    json_t *index =
        index_name ? json_read_optional(s->path, index_name, INDEX_LIMIT_BYTES, &ignored) : NULL;
    char *source = NULL;
    if ((index || !index_name) && choice_make(&s->files, name, need, index, &choice, &ignored))
        source = paths_join(s->path, *choice.source ? choice.source : NULL, &ignored);
    *bytes = listing_bytes(&choice.files);
    listing_free(&choice.files);
    json_decref(index);
    return source;
}

char *hugging_face_find(const char *name, enum store_need need)
{
    char *cache = cache_folder(), *repository = name_repository(name), *source = NULL;
    char *revision = name_revision(name);
    struct listing folders = folder_subfolders(cache);
    for (size_t i = 0; repository && revision && !source && i < folders.count; i++) {
        struct snapshot s = snapshot_open(cache, folders.items[i].name, repository, revision);
        uint64_t bytes;
        source = snapshot_source(&s, name, need, &bytes);
        snapshot_close(&s);
    }
    listing_free(&folders);
    free(revision);
    free(repository);
    free(cache);
    return source;
}

/* The cache holds models for pictures, sound and search too. */
static bool writes_text(const struct snapshot *s)
{
    struct error ignored;
    json_t *config = json_read_optional(s->path, "config.json", CONFIG_LIMIT_BYTES, &ignored);
    const char *kind =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    bool writes =
        kind && (ends_with(kind, "CausalLM") || ends_with(kind, "LMHeadModel") ||
                 (ends_with(kind, "ConditionalGeneration") && json_has(config, "text_config")));
    json_decref(config);
    return writes;
}

static void list_model(const struct snapshot *s, const char *name, bool gguf,
                       struct listing *models)
{
    uint64_t bytes;
    char *source = name ? snapshot_source(s, name, STORE_WEIGHTS, &bytes) : NULL;
    if (source && gguf_is_model(source) == gguf)
        listing_add(models, name, bytes);
    free(source);
}

static void list_snapshot(const struct snapshot *s, struct listing *models)
{
    if (listing_find(&s->files, "config.json") && writes_text(s))
        list_model(s, s->repository, false, models);
    for (size_t i = 0; i < s->files.count; i++) {
        const char *file = s->files.items[i].name;
        char *tag = gguf_is_model(file) ? gguf_tag(&s->files, file) : NULL;
        char *name = tag ? string_format("%s:%s", s->repository, tag) : NULL;
        list_model(s, name, true, models);
        free(name);
        free(tag);
    }
}

void hugging_face_list(struct listing *models)
{
    char *cache = cache_folder();
    struct listing folders = folder_subfolders(cache);
    for (size_t i = 0; i < folders.count; i++) {
        struct snapshot s = snapshot_open(cache, folders.items[i].name, NULL, "main");
        list_snapshot(&s, models);
        snapshot_close(&s);
    }
    listing_free(&folders);
    free(cache);
}
