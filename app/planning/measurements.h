/* This computer's rates, measured once and kept in the cache folder. */
#pragma once

#include "app/planning.h"

/* Sets the rates of RAM, of the GPU if `m` has VRAM, and of the disk if `with_disk`. */
bool measurements_take(const struct planning_request *request, bool with_disk, struct machine *m,
                       struct error *err);
