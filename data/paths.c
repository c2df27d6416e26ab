#include "data/paths.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "engine/base/file.h"

static const struct {
    const char *variable, *under_home;
} places[] = {
    [PLACE_CONFIG] = {"XDG_CONFIG_HOME", ".config"},
    [PLACE_DATA] = {"XDG_DATA_HOME", ".local/share"},
    [PLACE_CACHE] = {"XDG_CACHE_HOME", ".cache"},
};

const char *paths_variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

char *paths_join(const char *folder, const char *name, struct error *err)
{
    if (!folder)
        return NULL;
    char *path = name ? string_format("%s/%s", folder, name) : strdup(folder);
    if (!path)
        fail_memory(err);
    return path;
}

/* As paths_join, but takes ownership of `folder`. */
static char *descend(char *folder, const char *name, struct error *err)
{
    char *path = paths_join(folder, name, err);
    free(folder);
    return path;
}

char *paths_home(const char *name, struct error *err)
{
    const char *home = paths_variable("HOME");
    struct passwd entry, *user = NULL;
    char strings[4096];
    if (!home && getpwuid_r(getuid(), &entry, strings, sizeof strings, &user) == 0 && user)
        home = user->pw_dir;
    if (!home)
        fail(err, "cannot find your home folder; set HOME");
    return paths_join(home, name, err);
}

char *paths_beside(enum place place, const char *name, struct error *err)
{
    const char *folder = paths_variable(places[place].variable);
    if (folder && folder[0] == '/') /* the rules say to ignore a relative one */
        return paths_join(folder, name, err);
    return descend(paths_home(places[place].under_home, err), name, err);
}

char *paths_find(enum place place, const char *name, struct error *err)
{
    return descend(paths_beside(place, "hearth", err), name, err);
}

bool paths_create_parent(const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');
    char *parent = strndup(path, slash ? slash - path : 0);
    bool ok = parent ? folder_create(parent, err) : fail_memory(err);
    free(parent);
    return ok;
}

char *paths_create(enum place place, const char *name, struct error *err)
{
    char *path = paths_find(place, name, err);
    if (path && !(name ? paths_create_parent(path, err) : folder_create(path, err))) {
        free(path);
        return NULL;
    }
    return path;
}

char *paths_machine_folder(void)
{
    struct error ignored;
    char *folder = paths_find(PLACE_CACHE, "machine", &ignored);
    if (folder)
        folder_create(folder, &ignored);
    return folder;
}
