/* Branch and bound by GLPK. Its effort is counted in work, never in time, so that the same numbers
 * always give the same plan. */
#include <setjmp.h>

#include "planner/formulation.h"

/* Work is rows times simplex iterations. A small program is solved exactly. */
#define EXACT_WORK 1.5e6
#define MOST_WORK 12e6
#define ACCEPTED_GAP 0.005
enum {
    ITERATIONS_PER_NODE = 20,
    STALL_MILLISECONDS = 30000, /* work is counted between nodes, and one might never end */
};

struct search {
    struct formulation formulation;
    struct plan *best, trial;
    bool best_is_news; /* GLPK has not been told of it */
    double *values;
    int nodes;
    jmp_buf escape;
};

static void read_values(struct search *s, double (*value)(glp_prob *, int))
{
    for (int i = 1; i <= glp_get_num_cols(s->formulation.lp); i++)
        s->values[i] = value(s->formulation.lp, i);
}

/* Makes a plan of the values. Only exact arithmetic decides whether it fits. */
static void try_values(struct search *s)
{
    const struct problem *q = s->formulation.problem;
    formulation_decode(&s->formulation, s->values, &s->trial);
    if (q->goal == GOAL_RAM)
        greedy_spill_all(&s->trial, q->workload, q->machine);
    if (!greedy_spill(&s->trial, q->workload, q->machine) || !plan_fits(&s->trial, q->machine))
        return;
    greedy_fill(&s->trial, q);
    if (problem_score(q, &s->trial) < problem_score(q, s->best)) {
        plan_copy(s->best, &s->trial, q->workload);
        s->best_is_news = true;
    }
}

static void offer_rounded(struct search *s, glp_tree *tree)
{
    read_values(s, glp_get_col_prim);
    if (formulation_attention_is_settled(&s->formulation, s->values))
        try_values(s);
    if (s->best_is_news) {
        formulation_encode(&s->formulation, s->best, s->values);
        glp_ios_heur_sol(tree, s->values);
        s->best_is_news = false;
    }
}

static void branch(struct search *s, glp_tree *tree)
{
    glp_prob *lp = s->formulation.lp;
    double iterations = glp_get_it_cnt(lp) + ITERATIONS_PER_NODE * ++s->nodes;
    double work = iterations * glp_get_num_rows(lp);
    if (work > MOST_WORK || (work > EXACT_WORK && glp_ios_mip_gap(tree) <= ACCEPTED_GAP)) {
        glp_ios_terminate(tree);
        return;
    }
    int column = formulation_branch_column(&s->formulation, tree);
    if (column)
        glp_ios_branch_upon(tree, column, GLP_NO_BRNCH);
}

static void steer(glp_tree *tree, void *context)
{
    struct search *s = context;
    switch (glp_ios_reason(tree)) {
    case GLP_IBINGO:
        read_values(s, glp_mip_col_val);
        try_values(s);
        break;
    case GLP_IHEUR:
        offer_rounded(s, tree);
        break;
    case GLP_IBRANCH:
        branch(s, tree);
        break;
    default:
        break;
    }
}

/* The program is scaled as it is built. GLPK's own scaling makes the simplex method stall. */
static void solve(struct search *s, const struct problem *q)
{
    formulation_build(&s->formulation, q, s->best);
    glp_prob *lp = s->formulation.lp;
    s->values = glp_alloc(glp_get_num_cols(lp) + 1, sizeof *s->values);

    glp_smcp relaxed;
    glp_init_smcp(&relaxed);
    relaxed.msg_lev = GLP_MSG_OFF;
    relaxed.meth = GLP_DUALP;
    relaxed.it_lim = 20 * glp_get_num_rows(lp);
    if (glp_simplex(lp, &relaxed) != 0 || glp_get_status(lp) != GLP_OPT)
        return;

    glp_iocp whole;
    glp_init_iocp(&whole);
    whole.msg_lev = GLP_MSG_OFF;
    whole.br_tech = GLP_BR_MFV;
    whole.tol_int = 1e-8;
    whole.sr_heur = GLP_OFF;
    whole.tm_lim = STALL_MILLISECONDS;
    whole.cb_func = steer;
    whole.cb_info = s;
    glp_intopt(lp, &whole);
}

static int swallow(void *context, const char *text)
{
    (void)context;
    (void)text;
    return 1;
}

static void escape(void *context)
{
    longjmp(((struct search *)context)->escape, 1);
}

/* Left to itself, GLPK prints, and aborts when it runs out of memory. */
static bool solve_guarded(struct search *s, const struct problem *q)
{
    if (glp_init_env() > 1)
        return false;
    glp_term_hook(swallow, NULL);
    glp_error_hook(escape, s);
    if (setjmp(s->escape))
        return false;
    solve(s, q);
    return true;
}

bool program_improve(struct plan *p, const struct problem *q)
{
    if (problem_score(q, p) <= 0)
        return true;
    struct search s = {.best = p, .best_is_news = true};
    if (!plan_open(&s.trial, q->workload))
        return false;
    bool solved = solve_guarded(&s, q);
    glp_free_env(); /* and with it all that was allocated through GLPK */
    plan_close(&s.trial);
    return solved;
}
