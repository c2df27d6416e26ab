/* A synthetic model with a session, and the ways of running tokens through it. */
#pragma once

#include "engine/run/session.h"
#include "tests/support/synthetic.h"

enum { RIG_CONTEXT = 400 };

struct rig {
    struct model *model;
    struct pool *pool;
    struct session *session;
    int32_t tokens[RIG_CONTEXT]; /* random */
    int vocabulary;
};

/* Zeros in `options` are filled in. */
struct rig rig_open(struct synthetic spec, int threads, struct session_options options);
void rig_close(struct rig *r);

/* Each starts afresh and returns logits [count][vocabulary], for the caller to free. */
float *rig_decode(struct rig *r, int count);
float *rig_score(struct rig *r, int count);

/* The length of got - want, relative to that of `want`. */
double relative_error(const float *got, const float *want, int count);
