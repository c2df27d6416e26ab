/* A full-screen list to choose from: chats, or models. */
#pragma once

#include "tui/canvas.h"

struct list_item {
    const char *title, *aside, *detail; /* the aside is at the right, and the detail below */
    size_t match_start, match_end;      /* bytes of the detail to mark */
    bool current;
};

struct list_view {
    const char *title;
    const char *introduction; /* may be NULL */
    const char *prompt, *typed, *placeholder;
    const char *empty; /* said when there is no item */
    const struct list_item *items;
    int item_count, chosen;
    bool has_more; /* than these items */
    size_t cursor; /* in `typed` */
};

/* `*top` is the first item shown, which is moved no more than is needed to show the chosen one. */
void list_draw(struct area area, const struct list_view *view, int *top);
