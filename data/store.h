/* The model store: from a model's name to its files, and a folder for what is made from them.
 *
 * A name is a path, "owner/repo[@revision][:Q4_K_M]" or an address on the Hugging Face hub,
 * "ollama:NAME:TAG", or the label of a model in the catalog. Only store_fetch and
 * store_quantisations use the network. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "data/folder.h"
#include "engine/base/progress.h"

struct stored_model {
    char *name;   /* finds the model again from any folder: keep this one in chats */
    char *label;  /* short, for the screen */
    char *source; /* a Hugging Face folder or a GGUF file; NULL if it has to be downloaded */
    char *cache;  /* the model's own folder for packs, profiles and plans */
    /* If `source` is a GGUF without its weights, the temporary folder that holds it; else NULL. */
    char *preview;
    /* What Ollama keeps beside the weights, or NULL: its parameters, "system", "messages" and
     * "template". */
    json_t *modelfile;
};

/* Accepts {0}, and leaves it. */
void stored_model_free(struct stored_model *model);

enum store_need {
    STORE_DESCRIPTION, /* configuration, tokenizer and template; of a GGUF, a preview */
    STORE_WEIGHTS,     /* everything */
};

enum { STORE_MAX_SPANS = 8 };

/* The store knows no formats and no families, and asks these. */
struct store_inspector {
    /* Given the first `size` bytes of a GGUF, lists the [start, end) of whatever else describes it.
     * `*count` is -1 if the header goes on. */
    bool (*read_header)(const char *path, uint64_t size, uint64_t spans[STORE_MAX_SPANS][2],
                        int *count, struct error *err);
    /* Fails unless the model that is described there could run. */
    bool (*accepts)(const char *source, struct error *err);
};

/* Looks on this computer only. Succeeds with a NULL `source` for a hub name that is not here yet.
 * With a `source`, the `cache` folder exists. */
bool store_find(const char *name, enum store_need need, struct stored_model *model,
                struct error *err);
/* As store_find, but downloads what is missing, resuming an earlier attempt and checking hashes.
 * Weights come only if the inspector accepts their description. Progress is in bytes. Of several
 * processes one downloads, and the others wait for it. */
bool store_fetch(const char *name, enum store_need need, const struct store_inspector *inspector,
                 const struct progress *progress, struct stored_model *model, struct error *err);

/* Asks the hub for the GGUF models in the repository of a hub name. Each item has the tag that
 * chooses it, and the bytes of all its parts. The caller frees `tags`, whatever happens. */
bool store_quantisations(const char *name, const struct progress *progress, struct listing *tags,
                         struct error *err);

/* Starts as {0}. It goes with its process, however that ends. */
struct store_lock {
    int descriptor;
    bool held;
};

/* Takes the lock called `job` (say "pack") in the model's cache folder, waiting while another
 * process has it, and reporting that ten times a second with a total of 0. Once it is yours, look
 * again whether the job still needs doing. */
bool store_lock(const struct stored_model *model, const char *job, const struct progress *progress,
                struct store_lock *lock, struct error *err);
void store_unlock(struct store_lock *lock);
