/* Where Hearth keeps the user's files, after the XDG base directory rules. */
#pragma once

#include "engine/base/error.h"

enum place {
    PLACE_CONFIG, /* $XDG_CONFIG_HOME/hearth: hearth.conf */
    PLACE_DATA,   /* $XDG_DATA_HOME/hearth: chats.db */
    PLACE_CACHE,  /* $XDG_CACHE_HOME/hearth: models, saved contexts, measurements */
};

/* The path of `name` in a place, or of the place itself if `name` is NULL, for the caller to free.
 * Creates nothing. NULL on failure. */
char *paths_find(enum place place, const char *name, struct error *err);
/* The same, after creating the folder that is to hold it. */
char *paths_create(enum place place, const char *name, struct error *err);
/* Where measurements of this computer and plans are kept, created if possible. For the caller to
 * free; NULL if there is no home folder. */
char *paths_machine_folder(void);
/* `name` under the XDG folder itself, where other programs keep their files. */
char *paths_beside(enum place place, const char *name, struct error *err);
/* `name` under the user's home folder. */
char *paths_home(const char *name, struct error *err);
/* An environment variable, or NULL if it is unset or empty. */
const char *paths_variable(const char *name);

/* "folder/name", for the caller to free. A NULL `folder` is an earlier failure, and gives NULL. */
char *paths_join(const char *folder, const char *name, struct error *err);
/* Creates the folder that is to hold `path`. */
bool paths_create_parent(const char *path, struct error *err);
