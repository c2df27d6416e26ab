/* Arithmetic, comparison, subscripts and slices, with Python's rules. */
#pragma once

#include "engine/text/jinja/syntax.h"

struct value value_operate(struct machine *m, enum operation operation, struct value a,
                           struct value b);
/* subject[key] or subject.key; undefined if there is none. */
struct value value_item(struct machine *m, struct value subject, struct value key);
/* `bounds` are the start, the stop and the step, each an integer or none. */
struct value value_slice(struct machine *m, struct value subject, const struct value bounds[3]);
