/* A loaded model made ready to run: planned, placed on the GPU if one is usable, with a session.
 *
 * A GPU that cannot be used is never an error: a notice says why, and the CPU does the work. */
#pragma once

#include "app/model/guessing.h"
#include "app/planning/planning.h"
#include "engine/run/session.h"

struct runtime {
    struct session *session;           /* with `rules` set */
    const struct selector *selectors;  /* [layers], for `sparsity`; NULL is dense */
    const struct selector *rules;      /* the same, or exact ones that know what fires; or NULL */
    const struct placement *placement; /* NULL when everything is in RAM */
    double sparsity, budget; /* the level that was asked for, and the KL that it comes to */
    int context;
    enum kv_type kv;
    char gpu_name[96]; /* empty if none is in use */
    char gpu_note[96]; /* then why not */
    struct planning planning;
    struct guessing guessing;
    /* [layers][extremes.units]: each tier's neurons hottest first, where matrices were profiled. */
    int32_t *heat_order;

    /* The rest is its own. */
    struct settings settings;
    struct loaded_model *model;
    const struct listener *listener;
    uint64_t ram_limit, ram_whole; /* of the budget, where a guesser takes the rest; else 0 */
    struct gpu *gpu;
    struct device *device;
    struct selector *exact; /* room for preparation_exact_selectors(); NULL without a profile */
    struct selector *held;  /* whose weights the GPU holds, whatever the budget; or NULL */
};

/* Borrows `model`; `listener` may be NULL, as for loader_open. NULL on failure. */
struct runtime *runtime_open(const struct settings *settings, struct loaded_model *model,
                             const struct listener *listener, struct error *err);
void runtime_close(struct runtime *r);

/* Takes effect from the next token. Not while the session is in the middle of a call. */
void runtime_set_sparsity(struct runtime *r, double sparsity);

/* Likewise, as --speculate; until it is called nothing is guessed. After a failure only lookups
 * are. It may replace a session that is still empty. */
bool runtime_speculate(struct runtime *r, const char *how, struct error *err);

/* Whether the GPU is the reason that the session's last call failed. */
bool runtime_gpu_failed(const struct runtime *r);
/* Says that the GPU failed with `err`, and replaces the session by an empty one on the CPU. After
 * a failure here the runtime can only be closed. */
bool runtime_leave_gpu(struct runtime *r, struct error *err);

/* Where the model would go on another computer. `out` needs planning_close() on success. */
bool runtime_preview(const struct runtime *r, const char *machine, struct planning *out,
                     struct error *err);

/* What runtime_open() would ask of the planner, but for the GPU and the cache folder. */
struct planning_request runtime_request(const struct settings *settings,
                                        struct loaded_model *model);
