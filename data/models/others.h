/* Models in other programs' folders, which are only ever read. */
#pragma once

#include "data/folder.h"
#include "data/store.h"

/* `name` in the folder of Hugging Face's own tools. */
char *hugging_face_path(const char *name, struct error *err);

/* Each returns the source of the model with this normal name, for the caller to free, or NULL. */
char *hugging_face_find(const char *name, enum store_need need);
char *ollama_find(const char *name);
/* Sets the `source` and `modelfile` of the model with that `name`. Refuses one with an adapter. */
bool ollama_open(struct stored_model *model, struct error *err);

/* Each adds the normal names and the sizes of the models that it finds whole. */
void hugging_face_list(struct listing *models);
void ollama_list(struct listing *models);
void lm_studio_list(struct listing *models);
