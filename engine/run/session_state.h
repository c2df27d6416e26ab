/* The inside of a session, shared by session.c and saved_context.c. */
#pragma once

#include "engine/run/forward.h"
#include "engine/run/session.h"

struct session {
    const struct model *model;
    struct session_options options;
    struct forward forward;
    struct step step; /* a device may look at it until the next one starts */
    const struct selector *selectors;
    const struct shortlist *shortlist;
    const struct progress *progress;
    float audit_share;
    uint64_t audit_random;

    int32_t *tokens; /* [context] */
    int count;
    bool has_logits; /* for what follows the last of `tokens` */
    float *logits;   /* [vocabulary] */
    uint8_t *marks;  /* [layers][neurons] */
    float *residual; /* [batch][width] */

    struct tally *tallies; /* [layers] */
    uint64_t fixed_bytes;  /* read by tallied tokens outside the FFNs */
};
