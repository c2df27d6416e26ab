/* The one kind of request that the service takes. What is 0 or NULL is the careful choice. */
#pragma once

#include "app/cli/settings.h"
#include "app/output/parcel.h"
#include "engine/text/constraint.h"

enum request_kind {
    /* Tells EVENT_PROMPT, EVENT_PROGRESS and EVENT_TOKEN. */
    REQUEST_REPLY,
    /* Downloads and packs the model named in `text`, or else that of the settings, and tells
     * EVENT_MODEL. On failure the model that was loaded still serves. */
    REQUEST_LOAD,
    REQUEST_SET_VRAM,    /* plans again for `amount` bytes, where -1 is what is free */
    REQUEST_SET_CONTEXT, /* plans again for `amount` tokens */
    REQUEST_REPLAY,      /* tells EVENT_REPLAYED for the last prompt and reply of `chat` */

    /* These are quick: they are also answered in the middle of a reply. */
    REQUEST_DESCRIBE,     /* tells EVENT_MODEL */
    REQUEST_COUNT,        /* the tokens in `text`, or else in the whole prompt of `turns` */
    REQUEST_SET_SPARSITY, /* to `budget`, from the next token on */
    REQUEST_SPECULATE,    /* as --speculate `text` does, from the next token on */
    REQUEST_PREVIEW,      /* tells EVENT_PREVIEW for the machine named in `text` */

    /* These do not wait for the engine at all. */
    REQUEST_JOIN,   /* follows the reply being written to `message`, from its start */
    REQUEST_CANCEL, /* stops the request `number`, and has no EVENT_DONE of its own */
    REQUEST_WATCH,  /* from now on, hear all that the engine does, with tallies and heat */
};

/* A new pointer needs a line in request_walk. Any other field needs nothing. */
struct request {
    enum request_kind kind;
    int number; /* which its events carry; 0 takes the next */
    const char *text;
    int64_t amount;
    double budget;
    bool prepares; /* for a load: fit selectors in the background, if the model has none */

    const struct chat_turn *turns; /* the system prompt first, if there is one */
    int turn_count;
    bool raw;        /* the turns' contents are the prompt, with no template */
    bool continuing; /* the last turn is a stopped reply, to be carried on */
    bool may_drop;   /* the oldest turns may be left out to fit the context, instead of a refusal */
    enum thinking thinking;
    const char *tools; /* that the model may call; see struct chat_request */
    struct constraint_terms terms;
    struct sampling sampling; /* start from SAMPLING_ADVISED */
    int max_tokens;           /* 0 for no limit */
    struct stop_list stops;
    bool wants_layers; /* the text of EVENT_DONE is then the JSON of output_layers */

    /* Without `local` a request is a guest's, which shares no cached context with the user's chats.
     * Without `message` nothing of it reaches the disk. */
    bool local;
    int64_t chat;    /* the stored chat that the turns come from */
    int64_t message; /* the stored message that the reply becomes, even if its caller leaves */
};

/* A negative field takes the model's advice. */
#define SAMPLING_ADVISED ((struct sampling){-1, -1, -1, -1, -1, SEED_RANDOM})

void request_walk(struct parcel *p, void *request);
