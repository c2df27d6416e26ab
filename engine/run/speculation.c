#include "engine/run/speculation.h"

#include <stdlib.h>

#include "engine/base/clock.h"
#include "engine/base/numbers.h"
#include "engine/run/guessers.h"

enum { BY_LOOKUP, BY_MODEL, SOURCES };
enum {
    GRADES = 8, /* of confidence */
    MAX_GUESSES = MAX_DECODE_TOKENS - 1,
    PROBE_SHARE =
        100, /* a model that does not pay is still given one part in so many of the time */
};

/* Costs are in plain passes, so that they outlast a change in the machine's speed. */
struct speculation {
    struct guesser *model;
    int forced;

    double chances[SOURCES][GRADES]; /* of being right, if the guesses before were */
    double model_chance;             /* the same, before its confidence is known */
    double pass_seconds;
    double pass_costs[MAX_DECODE_TOKENS + 1]; /* by their tokens */
    double guess_cost;
    double pace;        /* the tokens that a cost of 1 has been expected to give */
    double probe_funds; /* what may be spent on asking a model that does not seem to pay */

    /* The last guesses, tried or not, until one proves wrong. */
    struct made {
        int32_t token;
        double *chance;
        bool by_model;
    } made[MAX_GUESSES];
    int first_position, made_count;
};

/* Arithmetic hides behind memory for the first few tokens of a pass. */
static double usual_pass_cost(int tokens)
{
    return 1 + 0.04 * (tokens - 1) + 0.08 * MAX(tokens - 4, 0);
}

static void drift(double *mean, double value, double rate)
{
    *mean += (value - *mean) * rate;
}

struct speculation *speculation_open(struct guesser *model, struct error *err)
{
    struct speculation *s = malloc(sizeof *s);
    if (!s) {
        if (model)
            model->close(model);
        fail_memory(err);
        return NULL;
    }
    *s = (struct speculation){.model = model, .model_chance = 0.7, .guess_cost = 0.1, .pace = 1};
    for (int grade = 0; grade < GRADES; grade++)
        s->chances[BY_LOOKUP][grade] = s->chances[BY_MODEL][grade] = (grade + 0.5) / GRADES;
    for (int tokens = 1; tokens <= MAX_DECODE_TOKENS; tokens++)
        s->pass_costs[tokens] = usual_pass_cost(tokens);
    return s;
}

void speculation_close(struct speculation *s)
{
    if (s && s->model)
        s->model->close(s->model);
    free(s);
}

void speculation_force(struct speculation *s, int guesses)
{
    s->forced = guesses;
}

struct guesser *speculation_listener(const struct speculation *s)
{
    return s && s->model && s->model->hear ? s->model : NULL;
}

void speculation_hear(struct speculation *s, int position, int32_t token)
{
    if (!s)
        return;
    int index = position - s->first_position;
    if (index < 0 || index >= s->made_count)
        return;
    const struct made *m = &s->made[index];
    bool right = m->token == token;
    drift(m->chance, right, 0.06);
    if (m->by_model)
        drift(&s->model_chance, right, 0.06);
    s->made_count = right ? s->made_count : 0;
}

static struct made weigh(struct speculation *s, int source, struct guess g)
{
    int grade = MIN((int)(g.confidence * GRADES), GRADES - 1);
    return (struct made){g.token, &s->chances[source][MAX(grade, 0)], source == BY_MODEL};
}

/* The least that each further token costs, over all the longer passes. */
static double further_cost(const struct speculation *s, int tokens)
{
    double least = INFINITY;
    for (int more = tokens + 1; more <= MAX_DECODE_TOKENS; more++)
        least = MIN(least, (s->pass_costs[more] - s->pass_costs[tokens]) / (more - tokens));
    return MAX(least, 0);
}

/* A pass that is being planned. */
struct chain {
    int32_t *tokens;
    int known, guesses;
    double reach; /* the chance that all its guesses so far are right */
    double spent;
    const struct progress *progress;
};

static struct made ask_model(struct speculation *s, struct chain *c)
{
    double start = clock_seconds();
    struct guess g =
        s->model->guess(s->model, c->tokens, c->known + c->guesses, c->known, c->progress);
    /* Reading a prompt, or all that it sat out, says little about the next guess. */
    double cost = s->pass_seconds > 0 ? (clock_seconds() - start) / s->pass_seconds : s->guess_cost;
    drift(&s->guess_cost, MIN(cost, 2 * s->guess_cost), 0.05);
    c->spent += s->guess_cost;
    return weigh(s, BY_MODEL, g);
}

/* A lookup is free, so the model is asked only where it should do better by more than its cost. */
static struct made next_guess(struct speculation *s, struct chain *c)
{
    struct made found = weigh(s, BY_LOOKUP, lookup_guess(c->tokens, c->known + c->guesses));
    double chance = found.token < 0 ? 0 : *found.chance;
    double least = MAX(c->reach * chance, s->pace * further_cost(s, c->guesses + 1));
    bool pays = c->reach * s->model_chance - s->pace * s->guess_cost > least;
    bool probes = !pays && !c->guesses && chance < 0.5 && s->probe_funds > 0;
    if (!s->model || !(pays || probes || s->forced))
        return found;
    double start = clock_seconds();
    struct made asked = ask_model(s, c);
    if (probes && s->pass_seconds > 0)
        s->probe_funds -= (clock_seconds() - start) / s->pass_seconds;
    bool is_likelier = asked.token >= 0 && (s->forced || *asked.chance > chance);
    return is_likelier || found.token < 0 ? asked : found;
}

int speculation_guess(struct speculation *s, int32_t *tokens, int count, int most,
                      const struct progress *progress)
{
    if (!s)
        return 0;
    struct chain c = {tokens, count, .reach = 1, .progress = progress};
    int best = 0;
    double expected = 1, best_expected = 1;
    s->probe_funds = MIN(s->probe_funds + 1.0 / PROBE_SHARE, 0.5);
    while (c.guesses < (s->forced ? MIN(s->forced, most) : most)) {
        struct made m = s->made[c.guesses] = next_guess(s, &c);
        if (m.token < 0)
            break;
        tokens[count + c.guesses++] = m.token;
        expected += c.reach *= *m.chance;
        double further = s->pass_costs[c.guesses + 1] - s->pass_costs[best + 1];
        if (s->forced || expected - best_expected > s->pace * MAX(further, 0.02)) {
            best = c.guesses;
            best_expected = expected;
        }
    }
    s->first_position = count;
    s->made_count = c.guesses;
    /* The ratio of two means, kept as one number: each pass moves it by its own surplus. */
    s->pace += 0.03 * (best_expected - s->pace * (s->pass_costs[best + 1] + c.spent));
    s->pace = MAX(s->pace, 1);
    return best;
}

void speculation_time_pass(struct speculation *s, int tokens, double seconds)
{
    if (!s)
        return;
    double *cost = &s->pass_costs[tokens];
    if (s->pass_seconds <= 0)
        s->pass_seconds = seconds / *cost;
    seconds = MIN(seconds, 1.5 * *cost * s->pass_seconds); /* a stall is not the pass's fault */
    drift(&s->pass_seconds, seconds / *cost, tokens == 1 ? 0.3 : 0.05);
    if (tokens > 1)
        drift(cost, seconds / s->pass_seconds, 0.2);
    /* One length says a little about the others, and one that seemed dear is tried again in the
     * end.
     */
    double dearness = tokens > 1 ? (*cost - 1) / (usual_pass_cost(tokens) - 1) : 1;
    for (int other = 2; other <= MAX_DECODE_TOKENS; other++)
        drift(&s->pass_costs[other], 1 + (usual_pass_cost(other) - 1) * MAX(dearness, 0),
              tokens > 1 ? 0.01 : 0.001);
}
