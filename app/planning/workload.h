/* A model as the planner's plain numbers. */
#pragma once

#include "app/planning/activity.h"

/* Predictions are for a chat that has reached this many tokens, or a full context if less. */
enum { WORKLOAD_DEPTH = 256 };

/* Fills `w`, whose `layers` the caller provides. `with_gpu` takes sizes as VRAM holds them. */
void workload_fill(struct workload *w, const struct planning_request *request,
                   const struct layer_activity *activity, bool with_gpu);

/* What the workload takes with everything in RAM. */
uint64_t workload_bytes(const struct workload *w);
/* What it takes with all on disk that can be there. */
uint64_t workload_core_bytes(const struct workload *w);
uint64_t workload_kv_bytes(const struct workload *w);
/* The part of the disk's scratch that holds recent records. */
uint64_t workload_disk_cache_bytes(const struct workload *w, const struct model *model);
