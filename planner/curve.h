/* How much of a layer's activity its hottest neurons carry, as a few straight pieces. */
#pragma once

enum { CURVE_MAX_PIECES = 12 };

/* Concave and rising from 0. Piece k runs from ends[k - 1], or 0, to ends[k]. */
struct curve {
    int pieces;
    int ends[CURVE_MAX_PIECES];
    double sums[CURVE_MAX_PIECES]; /* the curve at each end */
};

struct line {
    double start, slope; /* start + slope * steps */
};

/* Follows the running sum of `rates` [steps], each from 0 to 1, and keeps its total. Where rates
 * rise instead of falling, their mean stands for them. */
struct curve curve_fit(const double *rates, int steps);
/* Every step has the same rate. */
struct curve curve_level(double rate, int steps);
/* The sum of the first `steps` rates. */
double curve_at(const struct curve *c, int steps);
double curve_total(const struct curve *c);
/* The curve is the least of its pieces' lines. */
struct line curve_line(const struct curve *c, int piece);
