/* Which weight type each matrix of a pack gets, and which matrices lie together. The answer is
 * pack_outline's model, which the writer then fills. */
#pragma once

#include "engine/import/source_parts.h"
#include "engine/pack/pack.h"

/* The rows of a part as the pack has them: of one expert, and with a down matrix turned for
 * records. `l` is the outline's layer. */
struct view layout_view(const struct source *s, const struct layer *l, int layer, enum part part,
                        int expert);
