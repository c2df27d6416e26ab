/* Hearth's folder for each model that it has met: the model's name, what was downloaded, and what
 * was prepared. */
#pragma once

#include "data/folder.h"
#include "data/store.h"

#define MODEL_FOLDER_PREPARED "prepared"

/* The folder for this normal name, for the caller to free. Creates nothing. */
char *model_folder_path(const char *name, struct error *err);
/* Creates the folder, with the name in it and a folder for what is prepared. */
bool model_folder_create(const char *folder, const char *name, struct error *err);
/* The names of all the models that have a folder, sorted. */
struct listing model_folder_names(void);

/* As store_lock, in any folder. */
bool model_folder_lock(const char *folder, const char *job, const struct progress *progress,
                       struct store_lock *lock, struct error *err);
/* Whether any job's lock is held, in the model's folder or below. */
bool model_folder_is_busy(const char *folder);
