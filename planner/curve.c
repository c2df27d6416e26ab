#include "planner/curve.h"

#include <string.h>

/* A point of the running sum, and how far it lies above the curve so far. */
struct corner {
    int piece, end;
    double sum, height;
};

struct line curve_line(const struct curve *c, int piece)
{
    int begin = piece ? c->ends[piece - 1] : 0;
    double before = piece ? c->sums[piece - 1] : 0;
    double slope = (c->sums[piece] - before) / (c->ends[piece] - begin);
    return (struct line){.start = before - slope * begin, .slope = slope};
}

static struct corner highest_corner(const struct curve *c, const double *rates)
{
    struct corner highest = {0};
    double sum = 0;
    for (int piece = 0, step = 0; piece < c->pieces; piece++) {
        struct line line = curve_line(c, piece);
        while (step < c->ends[piece]) {
            sum += rates[step++];
            double height = sum - (line.start + line.slope * step);
            if (height > highest.height)
                highest = (struct corner){piece, step, sum, height};
        }
    }
    return highest;
}

/* The point that lies highest above a chord is on the upper hull, so the curve stays concave. */
struct curve curve_fit(const double *rates, int steps)
{
    struct curve c = {.pieces = 1, .ends = {steps}};
    for (int step = 0; step < steps; step++)
        c.sums[0] += rates[step];
    while (c.pieces < CURVE_MAX_PIECES) {
        struct corner corner = highest_corner(&c, rates);
        if (corner.height <= 1e-6 * curve_total(&c))
            break;
        int at = corner.piece;
        size_t later = (size_t)(c.pieces++ - at);
        memmove(c.ends + at + 1, c.ends + at, later * sizeof *c.ends);
        memmove(c.sums + at + 1, c.sums + at, later * sizeof *c.sums);
        c.ends[at] = corner.end;
        c.sums[at] = corner.sum;
    }
    return c;
}

struct curve curve_level(double rate, int steps)
{
    return (struct curve){.pieces = 1, .ends = {steps}, .sums = {rate * steps}};
}

double curve_at(const struct curve *c, int steps)
{
    for (int piece = 0; piece < c->pieces; piece++) {
        if (steps < c->ends[piece]) {
            struct line line = curve_line(c, piece);
            return line.start + line.slope * steps;
        }
    }
    return curve_total(c);
}

double curve_total(const struct curve *c)
{
    return c->sums[c->pieces - 1];
}
