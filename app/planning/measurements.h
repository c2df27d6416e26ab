/* This computer's rates, measured once and kept in the cache folder. */
#pragma once

#include "app/planning/planning.h"

/* Sets the rates of RAM, of the GPU if `m` has VRAM, and of the disk if `with_disk`. RAM's is left
 * as it is if it was never measured and the budget is too small for that. */
bool measurements_take(const struct planning_request *request, bool with_disk, struct machine *m,
                       struct error *err);
