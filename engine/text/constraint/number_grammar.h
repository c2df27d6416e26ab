/* JSON's numbers as a grammar, digit by digit within bounds. */
#pragma once

#include "engine/text/constraint/grammar.h"

/* Infinite where there is no bound. */
struct number_bounds {
    double least, most;  /* inclusive */
    double above, below; /* exclusive */
};

bool number_is_within(const struct number_bounds *bounds, double number);
/* Whole numbers, and numbers with a bound, are written with no exponent and at most 15 decimals,
 * and are within 2^53 of zero. */
int number_grammar(struct grammar *g, const struct number_bounds *bounds, bool whole, int next);
