/* The checks of one table of kernels, and what they share. */
#pragma once

#include <stdio.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"
#include "engine/cpu/kernels.h"

struct check {
    const struct kernels *kernels;
    const char *name;
    char detail[64]; /* of the case in hand */
    uint64_t random;
    long compared, failures;
};

static inline void expect_near(struct check *c, double got, double want, double bound)
{
    c->compared++;
    if (!(fabs(got - want) <= bound) && c->failures++ < 3)
        printf("%s %s, %s: got %.9g, want %.9g within %g\n", c->kernels->name, c->name, c->detail,
               got, want, bound);
}

/* From -1 to 1. */
static inline float draw(struct check *c)
{
    return (float)(2 * random_unit(&c->random) - 1);
}

void check_dot(struct check *c);
void check_add(struct check *c);
void check_rows(struct check *c);
void check_columns(struct check *c);
void check_attend(struct check *c);
void check_activate(struct check *c);
void check_normalize(struct check *c);
void check_scale(struct check *c);
void check_read(struct check *c);
