/* Downloads into a model's own folder: resumed, checked, and trusted only once recorded. */
#pragma once

#include "data/models/choice.h"
#include "data/models/hub.h"

/* Asks the hub which files the model needs. The caller frees `choice->files`, whatever happens. */
bool download_plan(struct hub *hub, const char *name, enum store_need need, struct choice *choice,
                   struct error *err);
/* Brings them into `folder`. Only one process at a time may. The weights of a Hugging Face folder
 * come only if the inspector accepts the rest. */
bool download_run(struct hub *hub, struct choice *choice, const struct store_inspector *inspector,
                  const char *folder, struct error *err);
/* Says that the model is refused, naming its files as the hub does rather than as in `folder`. */
bool download_refuse(const struct hub *hub, const char *folder, struct error *err);

/* The source that an earlier download left in `folder`, for the caller to free. NULL unless it
 * meets `need` and all its files are still there at their full size. */
char *download_find(const char *folder, enum store_need need);
/* Finished or not. */
uint64_t download_bytes(const char *folder);
