/* The models on this computer: Hearth's own, and those that other programs hold. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "engine/base/error.h"

enum model_origin {
    ORIGIN_DOWNLOAD, /* downloaded by Hearth */
    ORIGIN_FILE,     /* the user's own file or folder */
    ORIGIN_HUGGING_FACE,
    ORIGIN_OLLAMA,
    ORIGIN_LM_STUDIO,
};

/* "hearth", "file", "huggingface", "ollama" or "lmstudio". */
const char *model_origin_name(enum model_origin origin);

struct catalog_entry {
    char *name; /* for store_find */
    char *label;
    enum model_origin origin;
    bool complete;           /* false for a download that stopped, or a file that has gone */
    uint64_t source_bytes;   /* the model's own files */
    uint64_t prepared_bytes; /* what Hearth made from them; 0 if it has never run the model */
};

struct catalog {
    struct catalog_entry *items;
    size_t count, capacity;
};

/* Lists what Hearth has downloaded or prepared, then what the Hugging Face cache, Ollama and LM
 * Studio hold; each part by name. Reads no weights. */
bool catalog_list(struct catalog *catalog, struct error *err);
/* Accepts {0}, and leaves it. */
void catalog_free(struct catalog *catalog);

/* The proper spelling of a model's name, or the name of the one model here that has this label,
 * for the caller to free. NULL on failure. */
char *catalog_resolve(const char *name, struct error *err);

/* Deletes what Hearth downloaded and made for the model with this name or label, and never a
 * file of the user's or of another program. */
bool catalog_remove(const char *name, uint64_t *freed_bytes, struct error *err);
