/* The messages of a chat, scrolled. Only those on the screen are ever laid out. */
#pragma once

#include "tui/canvas.h"
#include "tui/text/message.h"

struct message_view {
    int64_t id; /* the text of an id may only grow */
    bool from_user, growing;
    const char *author, *text;
    size_t size;
    const char *thinking;
    size_t thinking_size;
    int branch, branches;
    double tokens_per_s, recall; /* NAN if not measured */
    const char *ending;          /* why it is unfinished; else NULL */
    const char *remedy;          /* the command for that, if one would apply to it */
};

struct transcript_view {
    const struct message_view *messages;
    int count;
    int selected; /* -1 for none */
    int copied;   /* the one whose code /copy would take, which shows its numbers */
    int dropped;  /* the first so many are not in the model's context */
    bool unfolded;
    bool strides;       /* following the end, move on by several rows at a time */
    const char *marked; /* text to highlight; may be empty */
};

/* A row of a message, counted from its heading. */
struct position {
    int message, row;
};

/* Starts as {0}, following the end. Moves take effect when it is next drawn. */
struct transcript {
    struct cached_layout {
        int64_t id;
        struct message_layout layout;
    } * cache; /* by index */
    size_t cache_count, cache_capacity;
    struct position top;
    bool detached; /* `top` stays put, however the end moves */
    bool ahead;    /* a stride has left blank rows below the end */
    int width, height;
    int pending_rows;
    enum { SEEK_NOTHING, SEEK_MESSAGE, SEEK_MARK } seeking;
    int sought;
};

void transcript_scroll(struct transcript *t, int rows);
void transcript_scroll_pages(struct transcript *t, int pages);
void transcript_follow(struct transcript *t);
/* Brings a message into view: its start, or else the first of the marked text in it. */
void transcript_show(struct transcript *t, int message, bool at_mark);
void transcript_draw(struct transcript *t, struct area area, const struct transcript_view *view);
/* Also leaves it as {0}. */
void transcript_free(struct transcript *t);
