/* Rounding a low-rank fit of the head into the matrices of a shortlist. */
#pragma once

#include "engine/prepare/low_rank.h"
#include "engine/vocabulary/shortlist.h"

/* Owns what the views point at. */
struct sketch {
    struct linear project, score;
};

/* Changes `fit`. `s` needs sketch_close() whatever happens. False if memory ran out. */
bool sketch_make(struct sketch *s, struct low_rank *fit);
void sketch_close(struct sketch *s);
