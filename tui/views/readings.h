/* The panel's figures, in one table: what each is called, what it means, and its value. The panel
 * and its legend are both drawn from it. */
#pragma once

#include <stddef.h>

#include "tui/views/engine_view.h"

struct reading {
    const char *heading; /* with its value, within 18 cells */
    /* Empty where the figure does not apply. NULL for a term that only the legend has. */
    struct figure (*read)(const struct engine_view *engine);
    bool predictable; /* it is also shown for another computer */
    const char *sentence;
};

/* The most wanted first: a short panel leaves out the last. */
extern const struct reading readings[];
extern const size_t reading_count;

/* Empty if the panel has no such figure now. */
struct figure reading_value(const struct reading *reading, const struct engine_view *engine);
/* All layers as one, with shares that come from the counts themselves. */
struct layer_view readings_overall(const struct engine_view *engine);
