/* Walks a template's tree. */
#pragma once

#include "engine/text/jinja/syntax.h"

/* What `statements` write, given `variables`, a dict's entries. */
struct text interpret(struct machine *m, const struct node *statements, struct list variables);
