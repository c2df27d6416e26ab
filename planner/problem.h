/* What one search for a plan asks, and the two ways of answering: greedy and exact. */
#pragma once

#include "planner/planner.h"

enum goal {
    GOAL_TIME,    /* the least predicted time */
    GOAL_FIRINGS, /* the most firings on the GPU, given where attention and the head are */
    GOAL_RAM,     /* the least RAM */
    GOAL_DISK,    /* the least predicted time, given all that is on the GPU; greedy only */
};

struct problem {
    const struct workload *workload;
    const struct machine *machine;
    enum goal goal;
};

/* Of an evaluated plan. Lower is better. */
double problem_score(const struct problem *q, const struct plan *p);

/* Moves every neuron that is in RAM to disk, if that saves RAM, and evaluates the plan. */
void greedy_spill_all(struct plan *p, const struct workload *w, const struct machine *m);
/* Moves neurons to disk until RAM suffices, at the least cost per byte. False if it never does. */
bool greedy_spill(struct plan *p, const struct workload *w, const struct machine *m);
/* Spends what is left of the budgets, at the best gain per byte, until nothing that fits helps. */
void greedy_fill(struct plan *p, const struct problem *q);

/* Improves `p`, an evaluated plan within the budgets, by branch and bound. False if memory ran
 * out, which leaves a plan no worse. */
bool program_improve(struct plan *p, const struct problem *q);
