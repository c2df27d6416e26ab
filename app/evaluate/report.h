/* The parts that the reports of `eval`, `bench` and `compare` share. */
#pragma once

#include <jansson.h>

#include "app/evaluate/metrics.h"
#include "app/model/runtime.h"
#include "app/output/console.h"

/* "safe", or the number. */
struct short_text report_sparsity(double budget);

/* One line that says what was run, and on what. */
void report_print_setup(const struct runtime *r);
/* A table of the layers, if any of them skips neurons. */
void report_print_layers(const struct runtime *r, const struct tally *tallies);

/* A new object with what was run, and with `layers` unless `tallies` is NULL. */
json_t *report_json(const struct runtime *r, const struct tally *tallies);
/* Each takes over `value`, and if memory runs out releases `*object` and leaves NULL there. */
void report_set(json_t **object, const char *key, json_t *value);
void report_set_number(json_t **object, const char *key, double value);
/* Sets `key` and `key`_error. */
void report_set_estimate(json_t **object, const char *key, struct estimate value);
void report_set_choice_grade(json_t **object, struct choice_grade grade);
