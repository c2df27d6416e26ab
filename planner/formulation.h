/* The integer program of a problem, as rows and columns for GLPK. docs/planning.md states it. */
#pragma once

#include <glpk.h>

#include "planner/problem.h"

struct formulation {
    const struct problem *problem;
    glp_prob *lp;
    bool ram_is_short;            /* otherwise the disk, and RAM's budget, are left out */
    double score_unit, byte_unit; /* what 1 stands for, chosen to keep coefficients near 1 */
    double all_firings;
};

/* `start` is a plan within the budgets. What the goal leaves alone is fixed as it is there. */
void formulation_build(struct formulation *f, const struct problem *q, const struct plan *start);

/* Sets values[1] to values[columns] to the solution that stands for an evaluated plan. */
void formulation_encode(const struct formulation *f, const struct plan *p, double *values);
/* The other way. Fractions are rounded so as to take less VRAM. The plan is not evaluated. */
void formulation_decode(const struct formulation *f, const double *values, struct plan *p);

/* The fractional column that is best settled first; 0 leaves the choice to GLPK. */
int formulation_branch_column(const struct formulation *f, glp_tree *tree);
/* Whether `values` leave no doubt about where attention is. */
bool formulation_attention_is_settled(const struct formulation *f, const double *values);
