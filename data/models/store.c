#include "data/store.h"

#include <stdlib.h>
#include <unistd.h>

#include "data/catalog.h"
#include "data/models/download.h"
#include "data/models/model_folder.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/models/preview.h"
#include "data/paths.h"

static void forget_source(struct stored_model *model)
{
    if (model->preview)
        folder_remove(model->preview, &(struct error){0});
    free(model->preview);
    free(model->source);
    model->preview = model->source = NULL;
}

void stored_model_free(struct stored_model *model)
{
    forget_source(model);
    json_decref(model->modelfile);
    free(model->name);
    free(model->label);
    free(model->cache);
    *model = (struct stored_model){0};
}

static bool find_source(struct stored_model *model, const char *folder, enum store_need need,
                        struct error *err)
{
    switch (name_kind(model->name)) {
    case NAME_HUB:
        model->source = download_find(folder, need);
        if (!model->source)
            model->source = hugging_face_find(model->name, need);
        return true;
    case NAME_OLLAMA:
        return ollama_open(model, err);
    default:
        if (access(model->name, R_OK) != 0)
            return fail_errno(err, "cannot open the model %s", model->name);
        return (model->source = paths_join(model->name, NULL, err));
    }
}

bool store_find(const char *name, enum store_need need, struct stored_model *model,
                struct error *err)
{
    *model = (struct stored_model){.name = catalog_resolve(name, err)};
    char *folder = model->name ? model_folder_path(model->name, err) : NULL;
    bool ok = folder && ((model->label = name_label(model->name)) || fail_memory(err)) &&
              (model->cache = paths_join(folder, MODEL_FOLDER_PREPARED, err)) &&
              find_source(model, folder, need, err) &&
              (!model->source || model_folder_create(folder, model->name, err));
    free(folder);
    if (!ok)
        stored_model_free(model);
    return ok;
}

static bool download(struct hub *hub, struct choice *choice, enum store_need need,
                     const struct store_inspector *inspector, struct stored_model *model,
                     struct error *err)
{
    struct store_lock lock = {0};
    char *folder = model_folder_path(model->name, err);
    bool ok = folder && model_folder_create(folder, model->name, err) &&
              model_folder_lock(folder, "download", hub->progress, &lock, err);
    if (ok && !(model->source = download_find(folder, need)))
        ok = download_run(hub, choice, inspector, folder, err) &&
             ((model->source = download_find(folder, need)) ||
              fail(err, "the files in %s changed during the download; try again", folder));
    store_unlock(&lock);
    free(folder);
    return ok;
}

/* Where the server cannot send a part of a file, the model is judged once it is here. */
static bool fetch_gguf(struct hub *hub, struct choice *choice, enum store_need need,
                       const struct store_inspector *inspector, struct stored_model *model,
                       struct error *err)
{
    bool ok = preview_fetch(hub, choice, inspector, model, err) &&
              (need == STORE_DESCRIPTION || inspector->accepts(model->source, err));
    if (!ok && (need == STORE_DESCRIPTION || !hub->ignores_ranges))
        return model->preview && download_refuse(hub, model->preview, err);
    if (need == STORE_DESCRIPTION)
        return true;
    forget_source(model);
    return download(hub, choice, need, inspector, model, err);
}

/* The hub is asked first, so that a mistyped name leaves nothing on disk. */
static bool fetch(enum store_need need, const struct store_inspector *inspector,
                  const struct progress *progress, struct stored_model *model, struct error *err)
{
    struct hub hub = {0};
    struct choice choice = {0};
    bool ok = hub_open(&hub, model->name, progress, err) &&
              download_plan(&hub, model->name, need, &choice, err) &&
              (*choice.source ? fetch_gguf : download)(&hub, &choice, need, inspector, model, err);
    listing_free(&choice.files);
    hub_close(&hub);
    return ok;
}

bool store_fetch(const char *name, enum store_need need, const struct store_inspector *inspector,
                 const struct progress *progress, struct stored_model *model, struct error *err)
{
    bool ok = store_find(name, need, model, err) &&
              (model->source || fetch(need, inspector, progress, model, err));
    if (!ok)
        stored_model_free(model);
    return ok;
}

bool store_quantisations(const char *name, const struct progress *progress, struct listing *tags,
                         struct error *err)
{
    struct hub hub = {0};
    struct listing files = {0};
    bool ok = hub_open(&hub, name, progress, err) && hub_list(&hub, &files, err);
    for (size_t i = 0; ok && i < files.count; i++) {
        struct listing parts = {0};
        if (gguf_is_model(files.items[i].name) &&
            gguf_choose_parts(&files, &files.items[i], &parts, &(struct error){0})) {
            char *tag = gguf_tag(&files, files.items[i].name);
            ok = (tag && listing_add(tags, tag, listing_bytes(&parts))) || fail_memory(err);
            free(tag);
        }
        listing_free(&parts);
    }
    listing_free(&files);
    hub_close(&hub);
    return ok;
}
