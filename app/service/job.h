/* One call to a backend, kept as data so that another thread can make it later. */
#pragma once

#include "app/service/backend.h"

enum job_kind {
    JOB_LOAD,
    JOB_REPLY,
    JOB_SET_VRAM,
    JOB_SET_SPARSITY,
    JOB_PREVIEW,
    JOB_COUNT_TOKENS,
};

struct job {
    enum job_kind kind;
    const char *text; /* the model, the machine, or the text to count */
    struct reply_request reply;
    int64_t bytes;
    double budget;

    struct job *next; /* these three are for its queue */
    int request;
    bool cancelled;
};

/* A copy that owns all that it points to. NULL if memory ran out. */
struct job *job_copy(const struct job *job);
void job_free(struct job *job);

/* Whether it may run in the middle of a reply. */
bool job_is_quick(const struct job *job);
/* Makes the call, and puts its results in `done`. */
bool job_run(const struct job *job, struct backend *b, struct event *done, struct error *err);
