/* The inside of a session, shared by the files of engine/run. */
#pragma once

#include "engine/run/expert_tiers.h"
#include "engine/run/forward.h"
#include "engine/run/session.h"

enum { MAX_SNAPSHOTS = 3 };

/* The layers that cannot be cut, as state_export() gave them after `count` tokens. */
struct snapshot {
    int count;
    uint8_t *bytes;
};

struct session {
    const struct model *model;
    struct extremes most;
    struct session_options options;
    struct forward forward;
    struct step step; /* a device may look at it until the next one starts */
    struct expert_tiers experts;
    const struct selector *selectors;
    struct speculation *speculation;
    const int32_t *head_rows;
    int head_row_count;
    const struct progress *progress;
    float audit_share;
    uint64_t audit_random;

    int32_t *tokens; /* [context]; those that were tried follow the `count` that are held */
    int count;
    int tried, accepted; /* of the last decoding step, until another call ends it */

    struct state state;
    int earliest_cut; /* rings have lost what a count below this would need, unless it is 0 */
    struct snapshot snapshots[MAX_SNAPSHOTS]; /* by rising count */
    int snapshot_count;
    int partings[MAX_SNAPSHOTS], parting_count;

    const float *logits;  /* a row of the next, for what follows `tokens`; NULL if none does */
    float *logit_rows;    /* [MAX_DECODE_TOKENS][vocabulary] */
    const uint8_t *marks; /* likewise a row of the next */
    uint8_t *mark_rows;   /* [MAX_DECODE_TOKENS + 1][layers][units]; the last is scratch */
    struct route *routes; /* [batch][layers][experts used] */
    float *residual;      /* [batch][width] */
    float *per_layer;     /* see forward_embed_per_layer() */

    struct tally *tallies; /* [layers] */
    struct passes passes;
    uint64_t bytes_read;
    uint64_t fixed_bytes; /* that any pass reads, whatever it chooses */
};

static inline size_t marks_per_token(const struct session *s)
{
    return (size_t)s->model->shape.layers * s->most.units;
}

static inline const struct route *routes_of(const struct session *s, int token)
{
    return s->routes + (size_t)token * s->model->shape.layers * s->most.experts_used;
}

/* reading.c */

bool check_tokens(const struct session *s, const int32_t *tokens, int count, int position,
                  struct error *err);
/* Runs some layers of a step whose input is in `residual`, and leaves it to be ended. Progress
 * counts `done` tokens of `total` before it. */
struct stretch {
    int first_layer, end_layer;
    int done, total;
    float *residual;
};
bool run_step(struct session *s, struct step step, struct stretch stretch, struct error *err);
bool check_weights(const struct session *s, struct error *err);
/* After a step through all the layers, shows its output to a guesser that wants it. */
bool share_output(struct session *s, struct error *err);

/* decoding.c */

/* Gives up the tokens that were tried and not accepted, and commits the state of the others. */
void end_trial(struct session *s);

/* accounts.c, for the tokens of the last step. `marks` is the step's. */

/* Marks each token's experts from its routes. */
void mark_experts(const struct session *s, uint8_t *marks, int first_layer, int end_layer);
void tally_token(struct session *s, const uint8_t *marks, int token, int first_layer,
                 int end_layer);
/* Counts what one pass would read for `count` tokens together, from the step's `first`. */
void count_pass(struct session *s, const uint8_t *marks, int first, int count);

/* state.c */

bool state_open(struct session *s, struct error *err);
void state_close(struct session *s);
/* Notes that a step is about to store positions up to `end`. */
void state_will_write(struct session *s, int end);
/* Keeps a snapshot of the tokens so far, if the model needs one. */
bool state_snapshot(struct session *s, struct error *err);
/* A layer's state after `count` tokens, in a form that any device or batch size can take. It holds
 * nothing of any other position. */
size_t state_export_bytes(const struct layer *l, enum kv_type kv, int count);
bool state_export(struct session *s, int layer, uint8_t *out, struct error *err);
bool state_import(struct session *s, int layer, int count, const uint8_t *in, struct error *err);
size_t state_snapshot_bytes(const struct session *s, int count);
