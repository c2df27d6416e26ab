/* LM Studio's folders, which hold plain GGUF files under PUBLISHER/MODEL. */
#include <stdlib.h>

#include "data/models/choice.h"
#include "data/models/others.h"
#include "data/paths.h"
#include "engine/base/json.h"

enum { MODELS_DEPTH = 3, SETTINGS_LIMIT_BYTES = 4 << 20 };

static void list_folder(const char *folder, struct listing *models)
{
    struct error ignored;
    char *real = folder ? realpath(folder, NULL) : NULL;
    struct listing files = folder_files(real, MODELS_DEPTH);
    for (size_t i = 0; i < files.count; i++) {
        const struct listed_file *file = &files.items[i];
        struct listing parts = {0};
        char *path = paths_join(real, file->name, &ignored);
        if (path && gguf_is_model(file->name) && gguf_choose_parts(&files, file, &parts, &ignored))
            listing_add(models, path, listing_bytes(&parts));
        listing_free(&parts);
        free(path);
    }
    listing_free(&files);
    free(real);
}

static void list_installation(const char *under_home, struct listing *models)
{
    struct error ignored;
    char *home = paths_home(under_home, &ignored), *usual = paths_join(home, "models", &ignored);
    json_t *settings =
        home ? json_read_optional(home, "settings.json", SETTINGS_LIMIT_BYTES, &ignored) : NULL;
    const char *folder = usual;
    json_get_string(settings, "downloadsFolder", &folder);
    list_folder(folder, models);
    json_decref(settings);
    free(usual);
    free(home);
}

void lm_studio_list(struct listing *models)
{
    list_installation(".lmstudio", models);
    list_installation(".cache/lm-studio", models);
}
