/* Plain arithmetic on vectors of floats, for work that is not on the path of a token. */
#pragma once

#include <math.h>

/* The sum of the squares. */
static inline double vector_square(const float *values, int count)
{
    enum { LANES = 8 }; /* separate sums, which a compiler may vectorise */
    float lanes[LANES] = {0};
    double sum = 0;
    int i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += values[i + lane] * values[i + lane];
    for (; i < count; i++)
        sum += values[i] * values[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

/* 1 if both are zero, and 0 if only one is. */
static inline double vector_cosine(const float *a, const float *b, int count)
{
    double both = 0, first = 0, second = 0;
    for (int i = 0; i < count; i++) {
        both += (double)a[i] * b[i];
        first += (double)a[i] * a[i];
        second += (double)b[i] * b[i];
    }
    return first * second > 0 ? both / sqrt(first * second) : first == second;
}

static inline void vector_scale(float *values, int count, float factor)
{
    for (int i = 0; i < count; i++)
        values[i] *= factor;
}

static inline void vector_fill(float *values, int count, float value)
{
    for (int i = 0; i < count; i++)
        values[i] = value;
}
