/* The bottom of the chat: the draft, and the completions offered above it. */
#pragma once

#include "tui/views/page.h"

/* Each takes the rows that it needs from the bottom of `area`. */
void composer_draw_draft(struct page *page, struct area *area, const struct draft_view *draft,
                         bool focused);
void composer_draw_offers(struct area *area, const struct draft_view *draft);
