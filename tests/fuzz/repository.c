/* A model's name on the first line, and a repository's file names on the others; the last is also
 * the shard that its index names. Whatever is chosen must stay inside the model's folder. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "data/models/choice.h"
#include "data/models/name.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_inside(const char *path)
{
    char *parts = strdup(path);
    assert(*path && *path != '/');
    for (char *rest = parts; rest;)
        assert(strcmp(strsep(&rest, "/"), "..") != 0);
    free(parts);
}

static void choose(const struct listing *files, const char *name, const char *shard)
{
    json_t *index = json_pack("{s{ss}}", "weight_map", "tensor", shard);
    for (enum store_need need = STORE_DESCRIPTION; need <= STORE_WEIGHTS; need++) {
        struct choice choice;
        struct error err;
        choice_make(files, name, need, choice_index_name(files, name, need) ? index : NULL, &choice,
                    &err);
        for (size_t i = 0; i < choice.files.count; i++)
            check_inside(choice.files.items[i].name);
        listing_free(&choice.files);
    }
    json_decref(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size), *rest = text;
    const char *typed = strsep(&rest, "\n"), *last = "";
    struct listing files = {0};
    while (rest)
        listing_add(&files, last = strsep(&rest, "\n"), 1);

    char *folder = name_folder(typed);
    assert(!strchr(folder, '/') && *folder != '.');
    char *name = name_kind(typed) == NAME_HUB ? name_normalise(typed, &(struct error){0}) : NULL;
    if (name) {
        check_inside(name);
        choose(&files, name, last);
    }
    free(name);
    free(folder);
    listing_free(&files);
    free(text);
    return 0;
}
