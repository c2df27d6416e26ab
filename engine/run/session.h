/* A session is one sequence of tokens running through a model, with its state. */
#pragma once

#include "engine/base/progress.h"
#include "engine/device/device.h"
#include "engine/run/speculation.h"

enum { SESSION_DEFAULT_BATCH = 256 };

/* An expert sees only some of a step's tokens, and unpacking it pays with more. */
static inline int session_usual_batch(const struct model *model)
{
    return SESSION_DEFAULT_BATCH * (model_extremes(model).experts ? 2 : 1);
}

struct session;

/* The session borrows `model` and all that `options` points to. NULL on failure. */
struct session *session_open(const struct model *model, const struct session_options *options,
                             struct error *err);
void session_close(struct session *s);

/* The selectors [layers] that later calls use, borrowed; NULL, the default, is dense. */
void session_set_selectors(struct session *s, const struct selector *selectors);
/* What session_decode() gets its guesses from, borrowed; NULL, the default, guesses nothing. */
void session_set_speculation(struct session *s, struct speculation *speculation);
/* For a guesser on the CPU: only the logits of these rows, borrowed, are made. NULL is all. */
void session_set_head_rows(struct session *s, const int32_t *rows, int count);
/* The share of skipped neurons that decoding audits: 0.01 unless set. Never changes a result. */
void session_set_audit(struct session *s, float share);
/* Asked before every layer, with tokens done of those that the call has to read. When it says to
 * stop, the call fails as cancelled, and the cache keeps the tokens that were finished. */
void session_set_progress(struct session *s, const struct progress *progress);

/* Makes the session hold exactly `tokens`, densely, keeping as much of its prefix as it can. The
 * last token is read again unless its logits are still at hand. `reused` may be NULL. */
bool session_sync(struct session *s, const int32_t *tokens, int count, int *reused,
                  struct error *err);
/* Names the counts of tokens after which later prompts are likely to part from the next one that is
 * synced. Recurrent state and rings cannot be cut, so a snapshot of them is kept there. */
void session_expect_partings(struct session *s, const int *counts, int count);

/* The most tokens that can be tried next: at most MAX_DECODE_TOKENS, and 0 if the context is full.
 */
int session_room(const struct session *s);
/* Runs 1 to session_room() tokens under the selectors, in one pass. It returns the logits
 * [count][vocabulary] that follow each, or NULL. None is appended until it is accepted. */
const float *session_try(struct session *s, const int32_t *tokens, int count, struct error *err);
/* Appends and tallies the next token of those that were tried last. Any other call that reads
 * tokens gives up the rest. */
void session_accept(struct session *s);
/* Appends one token: by accepting it if it is the next that was tried, and otherwise by trying it,
 * with any guesses at what follows. The logits are the same either way. */
bool session_decode(struct session *s, int32_t token, struct error *err);
/* [vocabulary], for what follows the last token synced or accepted. */
const float *session_logits(const struct session *s);
/* [layers][extremes.units] of MARK_ bits, for the last token accepted. */
const uint8_t *session_marks(const struct session *s);

const int32_t *session_tokens(const struct session *s, int *count);
/* Keeps at most `count` tokens. Where state cannot be cut there, it keeps those of a snapshot. */
void session_truncate(struct session *s, int count);

/* [layers], over the tokens accepted or scored since the last reset. */
const struct tally *session_tallies(const struct session *s);
void session_reset_tallies(struct session *s);
/* The bytes of weights and state that were read for those tokens, as decoding reads them. */
uint64_t session_bytes_read(const struct session *s);

/* Decoding passes over the weights, and the tokens that they tried after their first. */
struct passes {
    int count, guessed, accepted;
};

/* Likewise since the last reset. */
struct passes session_passes(const struct session *s);
/* The most RAM that a session takes for snapshots. */
size_t session_snapshot_bytes(const struct model *model, struct state_size size);

struct scoring {
    int dense_tokens;     /* this many leading tokens are a prompt: dense, with no logits */
    bool compare_outputs; /* see struct step */
    const struct observer *observer;
    /* Gets the logits that follow tokens[index], in order, for each token after the prompt. It
     * may use the pool. NULL skips the head. */
    void (*logits)(void *context, int index, const float *logits);
    /* Likewise [layers][extremes.units] of MARK_ bits. May be NULL. */
    void (*marks)(void *context, int index, const uint8_t *marks);
    /* For every token, the prompt's too: [layers][extremes.experts_used]. May be NULL. */
    void (*routes)(void *context, int index, const struct route *routes);
    void *context;
};

/* Appends tokens at prompt speed, each choosing its neurons as it would when decoding. */
bool session_score(struct session *s, const int32_t *tokens, int count,
                   const struct scoring *scoring, struct error *err);

/* For work that goes a layer at a time. Both forget the cached tokens. `residual` is
 * [count][width], one sequence from position 0, and `scoring->logits` is not used. A layer that
 * reads another's cache must come right after that one, in a session whose batch is the sequence.
 */
bool session_embed(struct session *s, const int32_t *tokens, int count, float *residual,
                   struct error *err);
bool session_run_layer(struct session *s, int layer, const int32_t *tokens, float *residual,
                       int count, const struct scoring *scoring, struct error *err);

/* Writes the tokens and their state to a file, atomically and for its owner only. It does not wait
 * for the disk: a file that a power cut spoils fails its sum. */
bool session_save(struct session *s, const char *path, const struct progress *progress,
                  struct error *err);
/* Fails, leaving the session empty, if the file is damaged or is for other weights or settings. */
bool session_restore(struct session *s, const char *path, struct error *err);
/* The tokens in such a file, for the caller to free. NULL if it is not for this session. */
int32_t *session_saved_tokens(const struct session *s, const char *path, int *count);
/* Whether it was saved in another format, which no session can restore. */
bool session_saved_is_stale(const char *path);
