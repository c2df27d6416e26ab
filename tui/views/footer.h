/* The bottom row: the keys that matter just now, and how full the context is. */
#pragma once

#include "tui/views/page.h"

void footer_draw(struct area line, const struct page *page, const struct page_view *view);
