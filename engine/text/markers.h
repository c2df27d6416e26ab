/* How a model marks the parts of a reply, learnt from its template and its vocabulary. */
#pragma once

#include "engine/text/jinja.h"
#include "engine/text/tokenizer.h"

enum { MARKER_MAX_BYTES = 96, MARKERS_MAX_OWN_ENDS = 16, MARKERS_MAX_ENDS = 48 };

/* The usual pair. Many programs keep a reply as one text, with its thinking between these. */
#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

struct marker {
    char text[MARKER_MAX_BYTES];
    int32_t token; /* NO_TOKEN if the model can only spell it out */
};

/* Where a template expects an earlier reply's thinking. */
enum thinking_place {
    THINKING_IN_CONTENT, /* between its markers, before the answer */
    THINKING_IN_FIELD,   /* `reasoning_content`, `reasoning` or `thinking` */
    THINKING_IN_CHUNK,   /* a part of the content, of the type "thinking" */
};

struct markers {
    struct marker open, close;
    bool thinks; /* the pair is the model's own; else it is the usual one, just in case */
    /* All that comes before the thinking, and between it and the answer. */
    char opening[MARKER_MAX_BYTES], closing[MARKER_MAX_BYTES];
    enum thinking_place place;
    /* In OpenAI's Harmony a reply is several messages, each under a header that names its channel:
     * `open` starts that name, `body` ends the header, and `close` the message. Else NO_TOKEN. */
    int32_t body;
    const struct tool_format *tool_format; /* NULL if the template takes no tools */
    bool shows_calls;                      /* the template writes a turn's `tool_calls` itself */
    struct marker ends[MARKERS_MAX_ENDS];
    int end_count;
};

#define HARMONY_ANSWER "<|channel|>final<|message|>"
#define HARMONY_NEXT "<|end|><|start|>assistant"

/* `template` is the compiled `source`, or NULL. Tells `t` which of its tokens are markers. */
void markers_learn(struct markers *m, struct tokenizer *t, const struct jinja *template,
                   const char *source);
/* Makes `text` end a reply. False if it is too long, or there are too many. */
bool markers_add_end(struct markers *m, struct tokenizer *t, const char *text);
