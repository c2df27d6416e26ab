/* A second forward pass, as plain as it can be and in doubles, for the real one to be held to. */
#pragma once

#include "engine/model/selector.h"

/* Logits [count][vocabulary], for the caller to free. `selectors` may be NULL. */
float *reference_logits(const struct model *model, const struct selector *selectors,
                        const int32_t *ids, int count);
