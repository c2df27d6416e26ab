#include "data/store.h"

#include <stdlib.h>
#include <unistd.h>

#include "data/catalog.h"
#include "data/models/download.h"
#include "data/models/model_folder.h"
#include "data/models/name.h"
#include "data/models/others.h"
#include "data/paths.h"

void stored_model_free(struct stored_model *model)
{
    free(model->name);
    free(model->label);
    free(model->source);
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
        return (model->source = ollama_find(model->name)) ||
               fail(err, "%s is not among Ollama's models; `hearth models` shows them",
                    model->name);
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

/* The hub is asked first, so that a mistyped name leaves nothing on disk. */
static bool download(struct stored_model *model, enum store_need need,
                     const struct progress *progress, struct error *err)
{
    struct hub hub = {0};
    struct choice choice = {0};
    struct store_lock lock = {0};
    char *folder = model_folder_path(model->name, err);
    bool ok = folder && hub_open(&hub, model->name, progress, err) &&
              download_plan(&hub, model->name, need, &choice, err) &&
              model_folder_create(folder, model->name, err) &&
              model_folder_lock(folder, "download", progress, &lock, err);
    if (ok && !(model->source = download_find(folder, need)))
        ok = download_run(&hub, &choice, folder, err) &&
             ((model->source = download_find(folder, need)) ||
              fail(err, "the files in %s changed during the download; try again", folder));
    store_unlock(&lock);
    listing_free(&choice.files);
    hub_close(&hub);
    free(folder);
    return ok;
}

bool store_fetch(const char *name, enum store_need need, const struct progress *progress,
                 struct stored_model *model, struct error *err)
{
    bool ok = store_find(name, need, model, err) &&
              (model->source || download(model, need, progress, err));
    if (!ok)
        stored_model_free(model);
    return ok;
}

bool store_download_bytes(const char *name, uint64_t *bytes, struct error *err)
{
    struct stored_model model;
    struct hub hub = {0};
    struct choice choice = {0};
    bool ok = store_find(name, STORE_WEIGHTS, &model, err) &&
              (model.source || (hub_open(&hub, model.name, NULL, err) &&
                                download_plan(&hub, model.name, STORE_WEIGHTS, &choice, err)));
    *bytes = listing_bytes(&choice.files);
    listing_free(&choice.files);
    hub_close(&hub);
    stored_model_free(&model);
    return ok;
}
