/* Ollama's folder: manifests/HOST/OWNER/MODEL/TAG names the blob that is the model's GGUF file. */
#include <stdlib.h>
#include <string.h>

#include "data/models/hash.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/json.h"

enum { ROOT_COUNT = 3, MANIFEST_DEPTH = 3, MANIFEST_LIMIT_BYTES = 1 << 20 };

/* NULL if there is no such place. OLLAMA_MODELS stands for all of them. */
static char *root_folder(int index)
{
    struct error ignored;
    const char *chosen = paths_variable("OLLAMA_MODELS");
    if (chosen)
        return index == 0 ? strdup(chosen) : NULL;
    if (index == 0)
        return paths_home(".ollama/models", &ignored);
    return strdup(index == 1 ? "/usr/share/ollama/.ollama/models" : "/var/lib/ollama/models");
}

static const char *without(const char *text, const char *start)
{
    return starts_with(text, start) ? text + strlen(start) : text;
}

/* The name that `ollama list` shows, after our prefix. */
static char *manifest_name(const char *manifest)
{
    const char *model = without(without(manifest, "registry.ollama.ai/"), "library/");
    const char *tag = strrchr(model, '/');
    return tag ? string_format(OLLAMA_PREFIX "%.*s:%s", (int)(tag - model), model, tag + 1) : NULL;
}

static char *find_blob(const char *root, const char *manifest_file, int64_t *bytes)
{
    struct error ignored;
    char *path = string_format("%s/manifests/%s", root, manifest_file), *blob = NULL;
    json_t *manifest = path ? json_read(path, MANIFEST_LIMIT_BYTES, &ignored) : NULL;
    const json_t *layer;
    size_t index;
    json_array_foreach (json_object_get(manifest, "layers"), index, layer) {
        const char *digest;
        if (!blob && json_member_is(layer, "mediaType", "application/vnd.ollama.image.model") &&
            json_get_string(layer, "digest", &digest) &&
            hash_is_valid(without(digest, "sha256:"))) {
            blob = string_format("%s/blobs/sha256-%s", root, without(digest, "sha256:"));
            json_get_integer(layer, "size", bytes);
        }
    }
    json_decref(manifest);
    free(path);
    if (blob && file_exists(blob))
        return blob;
    free(blob);
    return NULL;
}

/* Returns the blob of `wanted`; or, if that is NULL, adds every model to `models`. */
static char *scan_root(const char *root, const char *wanted, struct listing *models)
{
    struct error ignored;
    char *folder = paths_join(root, "manifests", &ignored), *found = NULL;
    struct listing manifests = folder_files(folder, MANIFEST_DEPTH);
    for (size_t i = 0; !found && i < manifests.count; i++) {
        char *name = manifest_name(manifests.items[i].name), *blob = NULL;
        int64_t bytes = 0;
        if (name && (!wanted || strcasecmp(name, wanted) == 0))
            blob = find_blob(root, manifests.items[i].name, &bytes);
        if (blob && !wanted)
            listing_add(models, name, bytes);
        if (wanted)
            found = blob;
        else
            free(blob);
        free(name);
    }
    listing_free(&manifests);
    free(folder);
    return found;
}

static char *scan(const char *wanted, struct listing *models)
{
    char *found = NULL;
    for (int i = 0; !found && i < ROOT_COUNT; i++) {
        char *root = root_folder(i);
        found = scan_root(root, wanted, models);
        free(root);
    }
    return found;
}

char *ollama_find(const char *name)
{
    return scan(name, NULL);
}

void ollama_list(struct listing *models)
{
    scan(NULL, models);
}
