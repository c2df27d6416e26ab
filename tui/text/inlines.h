/* The text inside a paragraph, a heading or a table's cell. */
#pragma once

#include <cmark-gfm.h>

#include "tui/text/rows.h"

/* Appends the children of `block`, with their emphasis added to `style`. */
void inlines_add(struct styled *out, cmark_node *block, struct style style);
/* Extensions' nodes have no fixed numbers, and are known by name. */
bool node_is(cmark_node *node, const char *type);
