/* The inside of a preparation, for the steps that make one. */
#pragma once

#include "engine/sparse/ladder.h"
#include "engine/vocabulary/shortlist.h"

struct preparation {
    const struct model *model;
    struct profile *profile; /* owned */
    struct rules rules;
    struct ladder ladder;
    struct shortlist shortlist; /* {0} where the head is always read whole */
    struct selector *selectors; /* [layers]; NULL unless all of the above are open */
};
