#include "data/catalog.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "data/models/download.h"
#include "data/models/model_folder.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/file.h"

static const struct {
    const char *name;
    void (*list)(struct listing *models);
} origins[] = {
    [ORIGIN_DOWNLOAD] = {"hearth", NULL},
    [ORIGIN_FILE] = {"file", NULL},
    [ORIGIN_HUGGING_FACE] = {"huggingface", hugging_face_list},
    [ORIGIN_OLLAMA] = {"ollama", ollama_list},
    [ORIGIN_LM_STUDIO] = {"lmstudio", lm_studio_list},
};

const char *model_origin_name(enum model_origin origin)
{
    return origins[origin].name;
}

void catalog_free(struct catalog *catalog)
{
    for (size_t i = 0; i < catalog->count; i++) {
        free(catalog->items[i].name);
        free(catalog->items[i].label);
    }
    free(catalog->items);
    *catalog = (struct catalog){0};
}

static bool add_entry(struct catalog *catalog, const char *name, struct catalog_entry entry,
                      struct error *err)
{
    if (!array_reserve(&catalog->items, &catalog->capacity, catalog->count + 1, sizeof entry))
        return fail_memory(err);
    entry.name = strdup(name);
    entry.label = name_label(name);
    catalog->items[catalog->count++] = entry;
    return (entry.name && entry.label) || fail_memory(err);
}

/* Of a file, or of the files directly in a folder. */
static uint64_t path_bytes(const char *path)
{
    struct stat status;
    if (!path || stat(path, &status) != 0)
        return 0;
    if (!S_ISDIR(status.st_mode))
        return status.st_size;
    struct listing files = folder_files(path, 0);
    uint64_t bytes = listing_bytes(&files);
    listing_free(&files);
    return bytes;
}

static struct catalog_entry describe_shelved(const char *name, const char *folder)
{
    struct error ignored;
    struct catalog_entry entry = {.origin = ORIGIN_DOWNLOAD,
                                  .source_bytes = download_bytes(folder)};
    char *prepared = paths_join(folder, MODEL_FOLDER_PREPARED, &ignored), *source = NULL;
    entry.prepared_bytes = folder_bytes(prepared);
    if (name[0] == '/') {
        entry.origin = ORIGIN_FILE;
        source = file_exists(name) ? strdup(name) : NULL;
    } else if (starts_with(name, OLLAMA_PREFIX)) {
        entry.origin = ORIGIN_OLLAMA;
        source = ollama_find(name);
    } else if (!(source = download_find(folder, STORE_WEIGHTS)) &&
               (source = hugging_face_find(name, STORE_WEIGHTS))) {
        entry.origin = ORIGIN_HUGGING_FACE;
    }
    entry.complete = source;
    if (entry.origin != ORIGIN_DOWNLOAD)
        entry.source_bytes = path_bytes(source);
    free(source);
    free(prepared);
    return entry;
}

static bool list_own(struct catalog *catalog, struct error *err)
{
    struct listing names = model_folder_names();
    bool ok = !names.failed || fail_memory(err);
    for (size_t i = 0; ok && i < names.count; i++) {
        const char *name = names.items[i].name;
        char *folder = model_folder_path(name, err);
        struct catalog_entry entry =
            folder ? describe_shelved(name, folder) : (struct catalog_entry){0};
        bool holds_any =
            entry.prepared_bytes || (entry.origin == ORIGIN_DOWNLOAD && entry.source_bytes);
        ok = folder && (!holds_any || add_entry(catalog, name, entry, err));
        free(folder);
    }
    listing_free(&names);
    return ok;
}

static struct catalog_entry *find_entry(const struct catalog *catalog, const char *name)
{
    for (size_t i = 0; i < catalog->count; i++)
        if ((name[0] == '/' ? strcmp : strcasecmp)(catalog->items[i].name, name) == 0)
            return &catalog->items[i];
    return NULL;
}

static bool list_origin(struct catalog *catalog, enum model_origin origin, struct error *err)
{
    struct listing models = {0};
    origins[origin].list(&models);
    listing_sort(&models);
    bool ok = !models.failed || fail_memory(err);
    for (size_t i = 0; ok && i < models.count; i++) {
        const struct listed_file *model = &models.items[i];
        struct catalog_entry *known = find_entry(catalog, model->name);
        struct catalog_entry entry = {
            .origin = origin, .complete = true, .source_bytes = model->bytes};
        if (!known) {
            ok = add_entry(catalog, model->name, entry, err);
        } else if (known->origin != ORIGIN_DOWNLOAD) {
            known->origin = origin;
            known->source_bytes = model->bytes;
        }
    }
    listing_free(&models);
    return ok;
}

bool catalog_list(struct catalog *catalog, struct error *err)
{
    *catalog = (struct catalog){0};
    bool ok = list_own(catalog, err);
    for (size_t origin = 0; ok && origin < COUNT_OF(origins); origin++)
        ok = !origins[origin].list || list_origin(catalog, origin, err);
    if (!ok)
        catalog_free(catalog);
    return ok;
}

static const struct catalog_entry *find_label(const struct catalog *catalog, const char *label,
                                              struct error *err)
{
    const struct catalog_entry *found = NULL;
    for (size_t i = 0; i < catalog->count; i++) {
        const struct catalog_entry *entry = &catalog->items[i];
        if (strcasecmp(entry->label, label) != 0)
            continue;
        if (found) {
            fail(err, "%s could mean %s or %s; give one in full", label, found->name, entry->name);
            return NULL;
        }
        found = entry;
    }
    if (!found)
        fail(err,
             "there is no model \"%s\" here; give a path, a Hugging Face name such as "
             "owner/repo, or a name from `hearth models`",
             label);
    return found;
}

char *catalog_resolve(const char *name, struct error *err)
{
    if (name_kind(name) != NAME_LABEL)
        return name_normalise(name, err);
    struct catalog catalog;
    const struct catalog_entry *entry =
        catalog_list(&catalog, err) ? find_label(&catalog, name, err) : NULL;
    char *found = entry ? paths_join(entry->name, NULL, err) : NULL;
    catalog_free(&catalog);
    return found;
}

bool catalog_remove(const char *name, uint64_t *freed_bytes, struct error *err)
{
    char *normal = catalog_resolve(name, err);
    char *folder = normal ? model_folder_path(normal, err) : NULL;
    *freed_bytes = folder_bytes(folder);
    bool ok = folder &&
              (is_folder(folder) ||
               fail(err, "Hearth keeps nothing for %s; `hearth models` shows what it has", name)) &&
              (!model_folder_is_busy(folder) ||
               fail(err, "%s is being downloaded or prepared; stop that first", name)) &&
              folder_remove(folder, err);
    free(folder);
    free(normal);
    return ok;
}
