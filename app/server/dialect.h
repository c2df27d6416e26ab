/* A dialect translates: a request's body to a query, and the answer to what its clients expect. */
#pragma once

#include "app/output/events.h"
#include "app/server/query.h"
#include "engine/base/buffer.h"

enum { ANSWER_ID_DIGITS = 24 };

enum part_kind { PART_THINKING, PART_TEXT, PART_CALL };

struct part {
    enum part_kind kind;
    struct buffer text; /* for a call, its arguments as JSON */
    const char *name;   /* of the tool that is called */
    char id[ANSWER_ID_DIGITS + 1];
};

/* A reply so far. */
struct answer {
    const struct query *query;
    char id[ANSWER_ID_DIGITS + 1];
    json_int_t created;
    char model[64];
    int context; /* the model's, in tokens */
    struct part *parts;
    int part_count, call_count;
    struct reply_figures figures;
    int thinking_tokens;  /* among those of the figures */
    int counted_tokens;   /* for a request that only counts */
    struct buffer stream; /* events that are yet to be sent */
    int event_count;
};

/* What goes wrong, with its HTTP status. */
struct fault {
    int status;
    const char *code; /* OpenAI's, or NULL */
    const char *message;
};

struct dialect {
    void (*read)(struct query *q);
    json_t *(*whole)(const struct answer *a);
    json_t *(*error)(const struct fault *fault);
    /* A stream is `begin`; for each part `open`, `add` for each piece, and `close`; then `end`, or
     * `abort` at any point. The part is the answer's last. `open` and `close` may be NULL. */
    void (*begin)(struct answer *a);
    void (*open)(struct answer *a, const struct part *part);
    void (*add)(struct answer *a, const struct part *part, const char *piece);
    void (*close)(struct answer *a, const struct part *part);
    void (*end)(struct answer *a);
    void (*abort)(struct answer *a, const struct fault *fault);
};

extern const struct dialect dialect_chat, dialect_completions, dialect_responses, dialect_messages,
    dialect_count_tokens;

/* Adds a server-sent event to the stream, named by the "type" of `data` if it has one. Takes the
 * reference. */
void answer_send(struct answer *a, json_t *data);
/* Whether a limit ended it. */
bool answer_is_cut(const struct answer *a);
json_t *openai_error(const struct fault *fault);
