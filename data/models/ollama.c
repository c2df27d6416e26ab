/* Ollama's folder: manifests/HOST/OWNER/MODEL/TAG lists the blobs of a model, which are its
 * GGUF file and what its Modelfile said. */
#include <stdlib.h>
#include <string.h>

#include "data/models/hash.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/file.h"
#include "engine/base/json.h"
#include "engine/base/unicode.h"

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

struct manifest {
    char *root;
    json_t *document;
};

static void manifest_close(struct manifest *m)
{
    free(m->root);
    json_decref(m->document);
    *m = (struct manifest){0};
}

/* The last of a kind counts. */
static const json_t *find_layer(const struct manifest *m, const char *kind)
{
    const json_t *layer, *found = NULL;
    size_t index;
    json_array_foreach (json_object_get(m->document, "layers"), index, layer) {
        const char *type = "";
        json_get_string(layer, "mediaType", &type);
        if (!strcmp(without(type, "application/vnd.ollama.image."), kind))
            found = layer;
    }
    return found;
}

/* NULL unless the layer's file is there. */
static char *find_blob(const struct manifest *m, const char *kind)
{
    const char *digest = "";
    json_get_string(find_layer(m, kind), "digest", &digest);
    digest = without(digest, "sha256:");
    char *blob =
        hash_is_valid(digest) ? string_format("%s/blobs/sha256-%s", m->root, digest) : NULL;
    if (blob && file_exists(blob))
        return blob;
    free(blob);
    return NULL;
}

/* Stops at the manifest of `wanted`; or, if that is NULL, adds every model to `models`. */
static bool scan_root(struct manifest *m, const char *wanted, struct listing *models)
{
    struct error ignored;
    char *folder = paths_join(m->root, "manifests", &ignored);
    struct listing manifests = folder_files(folder, MANIFEST_DEPTH);
    bool found = false;
    for (size_t i = 0; !found && i < manifests.count; i++) {
        char *name = manifest_name(manifests.items[i].name), *path = NULL;
        if (name && (!wanted || strcasecmp(name, wanted) == 0))
            path = paths_join(folder, manifests.items[i].name, &ignored);
        json_decref(m->document);
        m->document = path ? json_read(path, MANIFEST_LIMIT_BYTES, &ignored) : NULL;
        char *blob = find_blob(m, "model");
        int64_t bytes = 0;
        json_get_integer(find_layer(m, "model"), "size", &bytes);
        if (blob && !wanted)
            listing_add(models, name, bytes);
        found = blob && wanted;
        free(blob);
        free(path);
        free(name);
    }
    listing_free(&manifests);
    free(folder);
    return found;
}

/* Empty if `wanted` is not found. */
static struct manifest scan(const char *wanted, struct listing *models)
{
    struct manifest m = {0};
    for (int i = 0; i < ROOT_COUNT; i++) {
        if ((m.root = root_folder(i)) && scan_root(&m, wanted, models))
            break;
        manifest_close(&m);
    }
    return m;
}

char *ollama_find(const char *name)
{
    struct manifest m = scan(name, NULL);
    char *blob = find_blob(&m, "model");
    manifest_close(&m);
    return blob;
}

/* The parameters are members of the Modelfile, and any other layer is one under its own name. */
static bool read_layer(const struct manifest *m, const char *kind, bool is_json,
                       struct stored_model *model, struct error *err)
{
    if (!find_layer(m, kind))
        return true;
    char *blob = find_blob(m, kind);
    if (!blob)
        return fail(err, "%s has lost its %s layer; pull or create it again in Ollama", model->name,
                    kind);
    struct buffer text = {0};
    json_t *value = NULL;
    if (is_json)
        value = json_read(blob, MANIFEST_LIMIT_BYTES, err);
    else if (text_read(blob, MANIFEST_LIMIT_BYTES, &text, err))
        value = json_string(buffer_text(&text));
    if (json_is_object(value))
        json_object_update(model->modelfile, value);
    else
        json_object_set(model->modelfile, kind, value);
    bool ok = value;
    json_decref(value);
    buffer_free(&text);
    free(blob);
    return ok;
}

bool ollama_open(struct stored_model *model, struct error *err)
{
    struct manifest m = scan(model->name, NULL);
    bool ok = (model->source = find_blob(&m, "model")) ||
              fail(err, "%s is not among Ollama's models; `hearth models` shows them", model->name);
    if (ok && find_layer(&m, "adapter"))
        ok = fail(err,
                  "%s has an adapter (LoRA), which Hearth does not apply; merge it into the base "
                  "model with llama-export-lora, and open the result ('ollama show --modelfile' "
                  "names both files)",
                  model->name);
    ok = ok && ((model->modelfile = json_object()) || fail_memory(err)) &&
         read_layer(&m, "params", true, model, err) &&
         read_layer(&m, "system", false, model, err) &&
         read_layer(&m, "messages", true, model, err);
    if (ok) /* most GGUF files have a template of their own */
        read_layer(&m, "template", false, model, &(struct error){0});
    manifest_close(&m);
    return ok;
}

void ollama_list(struct listing *models)
{
    scan(NULL, models);
}
