/* The parts that commands build their --json output from. Each returns a new reference. */
#pragma once

#include <jansson.h>

#include "engine/device/device.h"

/* null for what was not measured: NAN or an infinity. */
json_t *output_number(double value);
/* null for NULL. Broken UTF-8 is mended. */
json_t *output_string(const char *text);
json_t *output_ids(const int32_t *ids, size_t count);

/* The `layers` array, to which a command may add keys. `placement` may be NULL for all in RAM,
 * `selectors` [layers] for dense, and `tallies` [layers] when nothing was measured. */
json_t *output_layers(const struct model *model, const struct placement *placement,
                      const struct selector *selectors, const struct tally *tallies);

/* Prints `object` on one line of standard output, and releases it. NULL is out of memory. */
bool output_print(json_t *object, struct error *err);
