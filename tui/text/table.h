/* Markdown tables, fitted to a width. */
#pragma once

#include <cmark-gfm.h>

#include "tui/text/rows.h"

/* Cells wrap within their columns. With no room for columns, each row becomes a list of fields. */
void table_lay_out(struct rows *out, cmark_node *table, struct margin *margin, int width);
