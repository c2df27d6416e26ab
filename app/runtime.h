/* A loaded model made ready to run: planned, placed on the GPU if one is usable, with a session.
 *
 * A GPU that cannot be used is never an error: a notice says why, and the CPU does the work. */
#pragma once

#include "app/loader.h"
#include "engine/run/session.h"

struct runtime {
    struct session *session;           /* with the selectors of the settings' --sparsity set */
    const struct placement *placement; /* NULL when everything is in RAM */
    int context;
    enum kv_type kv;
    char gpu_name[96]; /* empty if none is in use */
    char gpu_note[96]; /* then why not */
};

/* Borrows `model`; `listener` may be NULL, as for loader_open. NULL on failure. */
struct runtime *runtime_open(const struct settings *settings, struct loaded_model *model,
                             const struct listener *listener, struct error *err);
void runtime_close(struct runtime *r);
