/* The inside of a preparation, for the steps that make one. */
#pragma once

#include "engine/prepare/kl_levels.h"

struct preparation {
    const struct model *model;
    struct profile *profile; /* owned */
    struct rules rules;
    struct kl_levels levels;
    struct selector *selectors; /* [layers]; NULL unless all of the above are open */
};
