/* What the engine tells whoever waits for it: plain figures and text, with no engine objects. */
#pragma once

#include "app/output/parcel.h"
#include "engine/base/progress.h"
#include "engine/model/tally.h"

enum { CURVE_POINTS = 32, HEAT_CELLS = 256, STRONGEST_UNITS = 4 };

struct layer_facts {
    int gpu_neurons, cpu_neurons, disk_neurons; /* in that order */
    int experts;                                /* that they make up; 0 in a dense layer */
    bool gpu_attention;
    int hot_neurons; /* the fewest that give 80% of the firings; 0 until profiled */
    enum selector_kind selector;
    bool exact;    /* the selector cannot miss */
    bool watching; /* it is not applied */
    int predictor_width;
    float firing_curve[CURVE_POINTS]; /* mean firing rate of each equal run of neurons, or all 0 */
};

/* The model that is loaded, and where it lives. */
struct model_facts {
    char name[256]; /* as it would be given to -m */
    char title[64]; /* short, for a heading: "SmolLM2-1.7B-Instruct" */
    char weights[16];
    int layers, neurons, experts; /* neurons per layer; experts is 0 for most models */
    int context;
    double sparsity, budget;      /* the level that was asked for, and the KL that it comes to */
    bool profiled, has_selectors; /* without selectors it runs densely, whatever was asked */
    bool has_template;            /* false for a base model, which gets a plain dialogue format */
    struct sampling_advice {
        float temperature, top_p, min_p, repeat_penalty;
        int top_k;
    } advice;         /* what a chat that sets none of these gets */
    char guesser[64]; /* "lookup", "mtp" or a small model; empty if nothing is guessed */
    int threads;
    char cpu[16];      /* the instruction set */
    char gpu[96];      /* the name of the card in use; empty if none is */
    char gpu_note[96]; /* then why not: "no GPU", "GPU found, built without CUDA" */
    uint64_t vram_bytes, vram_budget_bytes, ram_bytes, disk_bytes;
    double predicted_tokens_per_s; /* NAN if no plan was needed */
};

/* One of HEAT_CELLS equal runs of a layer's neurons, hottest first, or of its experts. Shares are
 * out of 255, and only none at all is 0. */
struct heat_cell {
    uint8_t computed, fired;
    uint8_t tier; /* where the run's experts lay at the time: MARK_IN_VRAM, MARK_ON_DISK or 0 */
};

struct strong_unit {
    int32_t number; /* of a neuron or an expert, in the source */
    float size;     /* or an expert's weight; 0 if no more fired */
};

enum reply_stop { STOP_END, STOP_TEXT, STOP_LENGTH, STOP_CONTEXT, STOP_CANCELLED, STOP_ERROR };

/* Why a reply that failed never began, if the fault is not the engine's. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_BUSY,     /* the queue is full */
    REFUSAL_TOO_LONG, /* for the context */
    REFUSAL_INVALID,  /* no prompt can be made of it */
};

/* A reply so far. Rates and shares are NAN until measured. */
struct reply_figures {
    int prompt_tokens, cached_tokens; /* the cached ones are among the prompt's */
    int dropped_messages;             /* the oldest, left out of the prompt to fit the context */
    int tokens;                       /* made so far */
    int context_used;
    int passes; /* over the weights, while decoding: each made one token, and its accepted guesses
                 */
    int guessed_tokens, accepted_tokens;
    double prompt_tokens_per_s, first_token_s, tokens_per_s;
    double gb_per_s;         /* weights and KV cache read while decoding */
    double computed, recall; /* over all layers; recall is NAN where no selector can miss */
    double expert_hit_rate;  /* of the routings, those that met the fastest tier in use */
    uint64_t resident_bytes; /* of the process */
    enum reply_stop stop;    /* once it has ended */
    int stop_index;          /* for STOP_TEXT, among the request's */
    enum refusal refusal;
};

enum event_kind {
    EVENT_PROGRESS,  /* text names the stage, with done and total: downloading, packing, reading */
    EVENT_PREPARING, /* the same for preparation in the background; empty text when it is over */
    EVENT_NOTICE,    /* text, for the user to read */
    EVENT_MODEL,     /* model and layers: after loading, and whenever anything in them changes */
    EVENT_PREVIEW,   /* model and layers, as predicted for the machine named in text */
    EVENT_PROMPT,    /* figures: once when the prompt is fitted, and again when it has been read */
    EVENT_TOKEN,     /* text, thinking, token, seconds, figures; tallies and heat, or no layers */
    EVENT_REPLAYED,  /* text, tallies, heat and strongest of token `count` of `total` */
    EVENT_DONE,      /* from the service only: ends a request, with error, and figures or count */
};

/* Progress with empty text has nothing to show: it only asks whether to go on, and the service does
 * not pass it on.
 *
 * A kind sets only the fields named above. `text` is never NULL, nor is `thinking` in a copy. A new
 * pointer needs a line in event_walk. Any other field needs nothing. */
struct event {
    enum event_kind kind;
    int request; /* from the service: the number of the caller's own request, or else 0 */
    /* For a token, the whole characters that it adds to the answer and to the thinking before it,
     * which may be none. */
    const char *text, *thinking;
    bool text_was_thinking; /* as it now turns out: all the answer before this token */
    const char *calls;      /* with the last token, those to tools; see struct reply_piece */
    double done, total;
    int32_t token;  /* -1 when text that was held back is let go at the end */
    double seconds; /* that this token took */
    struct reply_figures figures;
    const struct model_facts *model;
    int layer_count;
    const struct layer_facts *layers;    /* [layer_count] */
    const struct tally *tallies;         /* [layer_count], for this token alone; see tally_add */
    const struct heat_cell *heat;        /* [layer_count][HEAT_CELLS] */
    const struct strong_unit *strongest; /* [layer_count][STRONGEST_UNITS], strongest first */
    const struct error *error;           /* NULL on success */
    int count;
    int64_t message; /* of the token that has all of a reply so far, for one who joins it */
    bool stored;     /* the reply that has ended is in the database */
};

struct listener {
    /* Borrows the event for the call. Returns false to have the work stop. */
    bool (*hear)(void *context, const struct event *event);
    void *context;
};

static inline bool listener_tell(const struct listener *l, const struct event *event)
{
    return l->hear(l->context, event);
}

void listener_notice(const struct listener *l, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* Progress that reaches `l`, which it borrows, as EVENT_PROGRESS. */
struct progress listener_progress(const struct listener *l);

/* A deep copy in one block, for the caller to free. NULL if memory ran out. */
struct event *event_copy(const struct event *event);
void event_walk(struct parcel *p, void *event);
/* Leaves a token without its tallies and heat, which are most of its size. */
void event_drop_neurons(struct event *event);

/* "end", "stop_text", "length", "context", "cancelled" or "error". */
const char *reply_stop_name(enum reply_stop stop);
/* Figures with nothing measured. */
struct reply_figures reply_figures_empty(void);
