/* Finding each part of a model among a source's tensors, by name, type and shape together. */
#pragma once

#include "engine/import/address.h"

struct bound_part {
    struct view *pieces; /* one, or one for each expert; NULL if the part is absent */
    struct view *biases; /* likewise */
    int piece_count;
    struct adjustment adjustment;
};

struct binding {
    struct bound_part (*layers)[PART_COUNT];
    int layer_count; /* with the multi-token layer, if there is one */
    bool has_predictors;
};

/* Fails on a tensor that is missing or wrong, and on one that is left over, since that would be a
 * part of the model that we do not compute. With NULL `tensors` it imagines the ones that the
 * blueprint calls for, as BF16 without data. It adds to the blueprint what only tensors say. A tied
 * head has no pieces of its own. `path` is for messages. */
bool binding_open(struct binding *b, struct blueprint *blueprint, const struct tensor_set *tensors,
                  const char *path, struct error *err);
/* Accepts {0}, and a binding that failed to open. */
void binding_close(struct binding *b);
