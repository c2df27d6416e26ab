#include "engine/import/folder.h"

#include <dirent.h>
#include <fnmatch.h>
#include <libgen.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "engine/base/json.h"
#include "engine/formats/blocks.h"
#include "engine/formats/diagnosis.h"
#include "engine/formats/gguf.h"
#include "engine/formats/pytorch.h"
#include "engine/formats/safetensors.h"
#include "engine/import/adapter.h"

enum { MAX_INDEX_BYTES = 16 << 20 };

/* In order of preference. Folders hold spare copies under other names, so nothing else is read. */
static const struct weight_file {
    const char *name, *index, *format; /* `index` lists the parts, where there is not one file */
    bool (*read)(const void *bytes, size_t size, const char *path, struct tensor_set *set,
                 struct error *err);
} weight_files[] = {
    {"model.safetensors", "model.safetensors.index.json", "safetensors", safetensors_read},
    {"pytorch_model.bin", "pytorch_model.bin.index.json", "PyTorch", pytorch_read},
};

static bool is_named(const char *path, const char *pattern)
{
    return fnmatch(pattern, path, FNM_CASEFOLD) == 0;
}

/* A GGUF that is a model's only or first part, not a later one or a helper of it. */
static int is_gguf_model(const struct dirent *entry)
{
    const char *name = entry->d_name;
    return name[0] != '.' && is_named(name, "*.gguf") && !is_named(name, "*mmproj*") &&
           !is_named(name, "imatrix*") && !is_named(name, "*.imatrix.gguf") &&
           !is_named(name, "mtp-*") &&
           (!is_named(name, "*-[0-9][0-9][0-9][0-9][0-9]-of-*") || is_named(name, "*-00001-of-*"));
}

/* Leaves `l->gguf` NULL if the folder holds none. */
static bool find_only_gguf(struct location *l, struct error *err)
{
    struct dirent **entries;
    int count = scandir(l->folder, &entries, is_gguf_model, alphasort);
    if (count < 0)
        return fail_errno(err, "cannot read the folder %s", l->folder);
    bool ok = true;
    if (count > 1)
        ok = fail(err, "%s holds %d GGUF models; name the file that you want, such as %s",
                  l->folder, count, entries[0]->d_name);
    else if (count == 1 && !(l->gguf = string_format("%s/%s", l->folder, entries[0]->d_name)))
        ok = fail_memory(err);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return ok;
}

static const struct weight_file *find_weight_file(const char *folder)
{
    for (const struct weight_file *f = weight_files; f < weight_files + COUNT_OF(weight_files); f++)
        if (file_exists_in(folder, f->name) || file_exists_in(folder, f->index))
            return f;
    return NULL;
}

static bool use_config(struct location *l, struct error *err)
{
    return (l->config = string_format("%s/config.json", l->folder)) || fail_memory(err);
}

/* Repositories of GGUF files often keep a config.json too, so weights decide. */
static bool find_in_folder(struct location *l, struct error *err)
{
    bool has_config = file_exists_in(l->folder, "config.json");
    if (!(has_config && find_weight_file(l->folder)) && !find_only_gguf(l, err))
        return false;
    if (!l->gguf && !has_config)
        return fail(err,
                    "%s holds no model: it has neither a config.json nor a GGUF file; check "
                    "the path",
                    l->folder);
    return l->gguf || use_config(l, err);
}

static bool find_from_file(struct location *l, const char *path, bool any_config, struct error *err)
{
    bool in_model = file_exists_in(l->folder, "config.json");
    bool is_json = is_named(path, "*.json");
    bool is_weights = is_named(path, "*.safetensors") || is_named(path, "*.bin");
    if (gguf_is_file(path) || is_named(path, "*.gguf") || !(in_model || is_json || is_weights))
        return (l->gguf = strdup(path)) || fail_memory(err);
    if (any_config && is_json)
        return (l->config = strdup(path)) || fail_memory(err);
    if (!in_model)
        return fail(err, "%s has no config.json beside it; Hearth needs the model's whole folder",
                    path);
    return use_config(l, err);
}

bool location_find(struct location *l, const char *path, bool any_config, struct error *err)
{
    *l = (struct location){0};
    struct stat status;
    if (stat(path, &status) != 0)
        return fail_errno(err, "cannot open the model %s", path);
    char *copy = strdup(path);
    for (size_t end = copy ? strlen(copy) : 0; end > 1 && copy[end - 1] == '/'; end--)
        copy[end - 1] = '\0';
    if (copy)
        l->folder = strdup(S_ISDIR(status.st_mode) ? copy : dirname(copy));
    free(copy);
    if (!l->folder)
        return fail_memory(err);
    bool ok =
        S_ISDIR(status.st_mode) ? find_in_folder(l, err) : find_from_file(l, path, any_config, err);
    return (l->gguf || adapter_refuse_folder(l->folder, err)) && ok;
}

void location_free(struct location *l)
{
    free(l->folder);
    free(l->gguf);
    free(l->config);
    *l = (struct location){0};
}

static bool read_file(const char *folder, const char *name, const struct weight_file *kind,
                      struct tensor_set *set, struct error *err)
{
    char *path = string_format("%s/%s", folder, name);
    if (!path)
        return fail_memory(err);
    struct mapping file;
    bool ok =
        (file_exists(path) || fail(err, "%s is missing; download it into that folder", path)) &&
        tensor_set_map(set, path, &file, err) && kind->read(file.data, file.size, path, set, err);
    free(path);
    return ok;
}

static bool read_parts(const char *folder, const char *index_path, json_t *weight_map,
                       const struct weight_file *kind, struct tensor_set *set, struct error *err)
{
    json_t *seen = json_object(), *file;
    bool ok = json_object_size(weight_map) || fail_damaged(index_path, err, "it has no weight_map");
    const char *tensor;
    json_object_foreach (weight_map, tensor, file) {
        const char *name = json_string_value(file);
        if (!ok || (name && json_object_get(seen, name)))
            continue;
        if (!name || strchr(name, '/'))
            ok = fail_damaged(index_path, err, "it puts %s in no file of this folder", tensor);
        else if (json_object_size(seen) == TENSOR_MAX_FILES)
            ok = fail_damaged(index_path, err, "it names more than %d parts", TENSOR_MAX_FILES);
        else
            ok = (json_object_set(seen, name, file) == 0 || fail_memory(err)) &&
                 read_file(folder, name, kind, set, err);
    }
    json_decref(seen);
    return ok;
}

bool folder_read_tensors(const char *folder, struct tensor_set *set, const char **format,
                         struct error *err)
{
    const struct weight_file *kind = find_weight_file(folder);
    *format = kind ? kind->format : NULL;
    if (!kind)
        return true;
    if (file_exists_in(folder, kind->name))
        return read_file(folder, kind->name, kind, set, err);
    char *path = string_format("%s/%s", folder, kind->index);
    if (!path)
        return fail_memory(err);
    json_t *index = json_read(path, MAX_INDEX_BYTES, err);
    bool ok =
        index && read_parts(folder, path, json_object_get(index, "weight_map"), kind, set, err);
    json_decref(index);
    free(path);
    return ok;
}

static bool decode_counts(const struct tensor_set *set, int neurons, float *counts)
{
    const struct tensor *t = set->tensors;
    if (set->count != 1 || !t->data || t->rank != 1 || t->sizes[0] != (uint64_t)neurons)
        return false;
    tensor_decode(t->type, t->data, neurons, counts);
    for (int n = 0; n < neurons; n++)
        if (!isfinite(counts[n]) || counts[n] < 0)
            return false;
    return true;
}

static bool read_counts(const char *folder, int layer, int neurons, float *counts,
                        struct error *err)
{
    static const struct weight_file kind = {.read = pytorch_read};
    char name[48];
    snprintf(name, sizeof name, "activation/activation_%d.pt", layer);
    struct tensor_set set = {0};
    bool ok = read_file(folder, name, &kind, &set, err) &&
              (decode_counts(&set, neurons, counts) ||
               fail(err,
                    "%s/%s does not hold a count for each of the model's %d neurons; download "
                    "it again, or remove that folder",
                    folder, name, neurons));
    tensor_set_free(&set);
    return ok;
}

bool folder_read_activations(const char *folder, int layers, int neurons, float **counts,
                             struct error *err)
{
    *counts = NULL;
    if (!file_exists_in(folder, "activation/activation_0.pt"))
        return true;
    *counts = calloc((size_t)layers * neurons, sizeof **counts);
    bool ok = *counts || fail_memory(err);
    for (int layer = 0; ok && layer < layers; layer++)
        ok = read_counts(folder, layer, neurons, *counts + (size_t)layer * neurons, err);
    return ok;
}
