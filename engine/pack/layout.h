/* Which weight type each matrix of a pack gets, and which matrices lie together. The answer is
 * pack_outline's model, which the writer then fills. */
#pragma once

#include "engine/import/source_parts.h"
#include "engine/pack/pack.h"

/* Whether the pack has a row of this part for each neuron, where the source has a column. `l` is
 * the outline's layer. */
bool layout_transposes(const struct layer *l, enum part part);
/* The rows of a part as the pack has them, and of one expert. */
struct view layout_view(const struct source *s, const struct layer *l, int layer, enum part part,
                        int expert);
