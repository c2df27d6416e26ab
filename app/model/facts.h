/* Engine objects boiled down to the plain figures of events. */
#pragma once

#include "app/model/runtime.h"

/* Tells EVENT_MODEL. */
bool facts_tell_model(const struct runtime *r, struct error *err);
/* Tells EVENT_PREVIEW for the same model on another computer. */
bool facts_tell_preview(const struct runtime *r, const char *machine, struct error *err);

/* Fills `cells` [layers][HEAT_CELLS] from a token's `marks` [layers][extremes.units]. `order` is a
 * runtime's `heat_order`, or NULL. */
void facts_heat(const struct model *model, const int32_t *order, const uint8_t *marks,
                struct heat_cell *cells);
/* Of the routings in `tallies` [layers], the share that found their expert in the fastest tier in
 * use. NAN if there were none. */
double facts_expert_hit_rate(const struct runtime *r, const struct tally *tallies);

/* The memory that this process holds; 0 if the system does not say. */
uint64_t facts_resident_bytes(void);
