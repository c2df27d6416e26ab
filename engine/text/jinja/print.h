/* Values as text: Python's str and repr, its two kinds of format string, and JSON. */
#pragma once

#include "engine/text/jinja/value.h"

/* What {{ v }} writes. */
struct text value_to_text(struct machine *m, struct value v);

struct json_style {
    const struct text *indent; /* NULL keeps it on one line */
    struct text comma, colon;
    bool ascii, sorted;
};

struct text value_to_json(struct machine *m, struct value v, const struct json_style *style);

/* format % arguments, with %s, %r, %d and %%. */
struct text format_percent(struct machine *m, struct text format, struct list arguments);
/* format.format(...), with {}, {0} and {name}. */
struct text format_braces(struct machine *m, struct text format, struct list positional,
                          const struct list *named);
