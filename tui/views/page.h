/* The whole screen: what it shows, and where each part goes. */
#pragma once

#include "tui/keys/actions.h"
#include "tui/views/list.h"
#include "tui/views/neurons.h"
#include "tui/views/transcript.h"

enum tone { TONE_PLAIN, TONE_WARNING, TONE_ERROR };

struct notice {
    enum tone tone;
    char text[1200];
};

/* Work that takes a while. */
struct activity {
    char stage[128]; /* empty for none */
    char detail[80];
    double share; /* NAN if it is not known */
};

struct offer {
    const char *text, *argument, *help;
};

struct draft_view {
    const char *prompt, *text, *placeholder;
    size_t cursor;
    const char *status; /* of attachments, editing and waiting; may be empty */
    const struct offer *offers;
    int offer_count, offered; /* `offered` is -1 for none */
};

struct page_view {
    enum mode mode;
    const char *title, *model; /* the model is empty if none is loaded or loading */
    bool busy, editing, renaming, shows_panel;
    int context_used, context; /* in tokens */
    const struct notice *notices;
    int notice_count;
    struct activity activity; /* that the user is waiting for */
    struct activity background;
    const struct engine_view *engine;
    struct transcript_view transcript;
    struct draft_view draft;
    struct list_view list;
    struct neuron_view neurons;
};

/* What drawing keeps from one frame to the next. Starts as {0}. */
struct page {
    struct transcript transcript;
    int list_top, help_top, draft_top;
    int draft_width, rows; /* of the last frame */
};

void page_draw(struct page *page, struct canvas *canvas, const struct page_view *view);
