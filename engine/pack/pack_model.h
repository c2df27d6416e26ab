/* Making the struct that both an opened pack and an outline hand out. */
#pragma once

#include "engine/model/model.h"
#include "engine/pack/archive.h"

/* With no weights yet. It takes over `archive`, which may be empty, and closes it on failure too.
 * NULL on failure, with `err` set. */
struct model *model_create(const struct shape *shape, bool has_predictors, struct archive *archive,
                           struct error *err);
/* Its multi-token layer too. */
static inline int model_stored_layers(const struct model *m)
{
    return m->shape.layers + (m->multi_token.join.matrix.data != NULL);
}

/* What a pack has only once serves twice: the embedding as a tied head, and an FFN's norm for the
 * experts beside it. */
void model_share_parts(struct model *m);
