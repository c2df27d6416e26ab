/* The inside of a preparation, for the steps that make one. */
#pragma once

#include "engine/sparse/ladder.h"

struct preparation {
    const struct model *model;
    struct profile *profile; /* owned */
    struct rules rules;
    struct ladder ladder;
    struct selector *selectors; /* [layers]; NULL unless both of the above are open */
};
