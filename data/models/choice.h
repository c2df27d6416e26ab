/* Which of a repository's files make up a model. Repositories hold spare copies in other formats,
 * so nothing is chosen by its ending alone. */
#pragma once

#include <jansson.h>

#include "data/folder.h"
#include "data/store.h"

enum { INDEX_LIMIT_BYTES = 64 << 20 };

struct choice {
    struct listing files;
    const char *source; /* the name of the GGUF file to open; "" for the folder itself */
    bool has_weights;
    size_t described; /* the first so many files are a folder's settings and tokenizer */
};

/* The file that says where the weights are, if choice_make will need one; else NULL. */
const char *choice_index_name(const struct listing *files, const char *name, enum store_need need);
/* Chooses for the hub name `name`. Every name that it chooses stays inside a folder. The caller
 * frees `choice->files`, whatever happens. */
bool choice_make(const struct listing *files, const char *name, enum store_need need,
                 const json_t *index, struct choice *choice, struct error *err);

/* Whether the file is a language model in GGUF, or the first part of one. */
bool gguf_is_model(const char *path);
/* The length of a name without its ".gguf" and part number. */
size_t gguf_stem_size(const char *path);
/* Makes the name of any part of a split model that of the first. */
void gguf_name_first_part(char *path);
/* The tag, such as "Q4_K_M", that chooses this one among `files`, for the caller to free. */
char *gguf_tag(const struct listing *files, const char *path);
/* Adds every part of the model whose first is `first`. */
bool gguf_choose_parts(const struct listing *files, const struct listed_file *first,
                       struct listing *parts, struct error *err);
