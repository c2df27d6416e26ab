/* A model that is ready to reply, and that keeps each chat's context between turns and runs. */
#pragma once

#include "app/model/runtime.h"
#include "app/model/trace.h"
#include "app/service/backend.h"

/* Starts with only `settings` and `listener` set. */
struct responder {
    struct settings settings; /* its `sparsity` may be changed at any time, even within a reply */
    bool prepares; /* in the background, so loading does not wait for selectors */
    const struct listener *listener;
    struct loaded_model *model; /* NULL until one is loaded */
    struct runtime *runtime;    /* NULL if the model could not be placed */
    struct trace *trace;
    struct tally *tallies;  /* [layers], over the last reply */
    int64_t chat;           /* whose context the session holds; 0 for none */
    bool unsaved;           /* and that context is newer than the one on disk */
    struct token_list lost; /* what the session held before its pack was replaced */
};

/* Loads `name`, or if that is NULL the model of the settings, and tells EVENT_MODEL. On failure the
 * model that was loaded still serves. */
bool responder_load(struct responder *r, const char *name, struct error *err);
/* Loads the same model again, to take up a better pack. The cache starts empty. */
bool responder_reload(struct responder *r, struct error *err);
/* Reads a little more of what the cache held before that. False once there is nothing left. */
bool responder_catch_up(struct responder *r);
/* Plans again for `bytes` of VRAM, and tells EVENT_MODEL. */
bool responder_set_vram(struct responder *r, int64_t bytes, struct error *err);
/* See `reply` in struct backend_ops. */
bool responder_reply(struct responder *r, const struct reply_request *request,
                     struct reply_figures *figures, struct error *err);
/* Saves the chat's context first, with a bar on standard error if that takes long. */
void responder_close(struct responder *r);
