#include "engine/run/sampler.h"

#include <stdlib.h>

#include "engine/base/numbers.h"
#include "engine/base/random.h"

/* Even a million tokens this far below the best, in nats, would be picked once in 10^7 draws. */
#define NEGLIGIBLE_NATS 30.0

struct candidate {
    float score; /* a logit at first, then a weight */
    int32_t token;
};

struct sampler {
    struct sampling sampling;
    uint64_t random;
    int vocabulary;
    struct candidate candidates[];
};

struct sampler *sampler_open(const struct sampling *sampling, int vocabulary, struct error *err)
{
    struct sampler *s = malloc(sizeof *s + (size_t)vocabulary * sizeof(struct candidate));
    if (!s) {
        fail_memory(err);
        return NULL;
    }
    *s = (struct sampler){*sampling, sampling->seed, vocabulary};
    return s;
}

void sampler_close(struct sampler *s)
{
    free(s);
}

/* Fills in every token's logit, less its penalty, and returns the best. */
static struct candidate penalize(struct sampler *s, const float *logits, const int32_t *history,
                                 int count)
{
    for (int32_t token = 0; token < s->vocabulary; token++)
        s->candidates[token] = (struct candidate){logits[token], token};
    float penalty = s->sampling.repeat_penalty;
    for (int i = MAX(count - SAMPLER_PENALTY_WINDOW, 0); i < count && penalty > 0; i++) {
        int32_t token = history[i];
        if (token < s->vocabulary)
            s->candidates[token].score =
                logits[token] * (logits[token] > 0 ? 1 / penalty : penalty);
    }
    struct candidate best = {-INFINITY, 0};
    for (int32_t token = 0; token < s->vocabulary; token++)
        if (s->candidates[token].score > best.score)
            best = s->candidates[token];
    return best;
}

/* Turns logits into weights, the best being 1, and returns how many are worth keeping. */
static int weigh(struct sampler *s, float best)
{
    float temperature = s->sampling.temperature;
    float floor = best - (float)NEGLIGIBLE_NATS * temperature;
    int kept = 0;
    for (int i = 0; i < s->vocabulary; i++) {
        struct candidate c = s->candidates[i];
        if (c.score >= floor)
            s->candidates[kept++] =
                (struct candidate){expf((c.score - best) / temperature), c.token};
    }
    return kept;
}

static void sift_down(struct candidate *heap, int count, int at)
{
    struct candidate moving = heap[at];
    for (int child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1].score > heap[child].score;
        if (!(heap[child].score > moving.score))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moving;
}

/* Moves the best of a heap of `count` to its last place, and returns its weight. */
static double pop(struct candidate *heap, int count)
{
    struct candidate best = heap[0];
    heap[0] = heap[count - 1];
    heap[count - 1] = best;
    sift_down(heap, count - 1, 0);
    return best.score;
}

/* Applies top-k and top-p, sorting no more than they keep. Returns the first that is left. */
static int keep_likeliest(const struct sampling *sampling, struct candidate *all, int count)
{
    bool limited = sampling->top_k > 0 && sampling->top_k < count;
    if (!limited && sampling->top_p >= 1)
        return 0;
    for (int at = count / 2 - 1; at >= 0; at--)
        sift_down(all, count, at);

    double total = 0, kept = 0;
    int sorted = count; /* the candidates from here on are in rising order */
    for (int i = 0; i < (limited ? sampling->top_k : count); i++)
        total += limited ? pop(all, sorted--) : all[i].score;
    int first = count, last = limited ? sorted : 0;
    do {
        first--;
        kept += first < sorted ? pop(all, sorted--) : all[first].score;
    } while (first > last && kept < sampling->top_p * total);
    return first;
}

int32_t sampler_pick(struct sampler *s, const float *logits, const int32_t *history, int count)
{
    struct candidate best = penalize(s, logits, history, count), *all = s->candidates;
    if (s->sampling.temperature <= 0 || !isfinite(best.score))
        return best.token;
    int end = weigh(s, best.score), first = keep_likeliest(&s->sampling, all, end);

    double total = 0;
    for (int i = first; i < end; i++) {
        if (all[i].score < s->sampling.min_p)
            all[i].score = 0;
        total += all[i].score;
    }
    double left = random_unit(&s->random) * total;
    for (int i = first; i < end; i++)
        if ((left -= all[i].score) < 0)
            return all[i].token;
    return best.token;
}
