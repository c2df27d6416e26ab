#include "engine/model/tally.h"

#include "engine/base/numbers.h"

uint64_t marks_count(const uint8_t *marks, int count, unsigned bits)
{
    enum { RUN = 32 }; /* a fixed length, which compilers turn into vector operations */
    uint64_t total = 0;
    int at = 0;
    for (; at + RUN <= count; at += RUN) {
        uint8_t found = 0;
        for (int i = 0; i < RUN; i++)
            found += (uint8_t)(marks[at + i] & bits) == (uint8_t)bits;
        total += found;
    }
    for (; at < count; at++)
        total += (marks[at] & bits) == bits;
    return total;
}

/* Experts on a GPU are not scored. */
static uint64_t predictor_bytes(const struct tally *t, const struct layer *l,
                                const struct predictor *p)
{
    uint64_t scored = l->experts.count
                          ? (t->chosen_units - t->gpu_chosen) * l->experts.ffn.slice_neurons
                          : t->offered;
    return (scored ? matrix_bytes(&p->project.matrix) : 0) +
           scored * row_bytes(p->score.matrix.type, p->score.matrix.width);
}

static uint64_t bytes_read(const struct tally *t, const struct layer *l, const struct selector *s,
                           bool audits_read)
{
    const struct ffn *f = layer_divisible(l);
    if (s->kind == SELECTOR_ROUTER)
        return t->chosen * ffn_stored_bytes(f, f->slice_neurons);
    bool predicts = s->kind == SELECTOR_PREDICTOR;
    uint64_t bytes = predicts ? predictor_bytes(t, l, &s->predictor) : 0;
    if (f->slice_neurons && !f->down_transposed)
        return bytes + ffn_stored_bytes(f, f->neurons);
    int width = f->up.matrix.width;
    uint64_t computed = t->offered - t->unseen + (audits_read ? t->audited : 0);
    if (f->gated)
        bytes += (predicts ? computed : t->offered) * row_bytes(f->gate.matrix.type, width);
    return bytes + computed * row_bytes(f->up.matrix.type, width) +
           t->added * row_bytes(f->down.matrix.type, width);
}

struct tally tally_marks(const uint8_t *marks, const struct layer *l, const struct selector *s,
                         bool audits_read)
{
    int units = layer_units(l);
    struct tally t = {.tokens = 1};
    t.chosen = t.chosen_units = marks_count(marks, units, MARK_CHOSEN);
    t.gpu_chosen = marks_count(marks, l->experts.count, MARK_CHOSEN | MARK_IN_VRAM);
    t.disk_chosen = marks_count(marks, l->experts.count, MARK_CHOSEN | MARK_ON_DISK);
    if (layer_skips_in_experts(l)) {
        marks += units;
        units = layer_offered_neurons(l);
        t.chosen = marks_count(marks, units, MARK_CHOSEN);
    }
    t.offered = (uint64_t)units;
    t.hits = marks_count(marks, units, MARK_ADDED | MARK_FIRED);
    t.added = t.chosen;
    if (s->watching) {
        t.watched = marks_count(marks, units, MARK_WATCHED);
        t.watched_hits = marks_count(marks, units, MARK_WATCHED | MARK_FIRED);
    } else if (s->down_threshold >= 0) {
        t.added = marks_count(marks, units, MARK_ADDED);
        t.dropped = marks_count(marks, units, MARK_COMPUTED | MARK_FIRED) - t.hits;
        t.unseen = t.offered - marks_count(marks, units, MARK_COMPUTED);
        t.audited = marks_count(marks, units, MARK_AUDITED);
        t.audited_fired = marks_count(marks, units, MARK_AUDITED | MARK_FIRED);
    }
    t.bytes = bytes_read(&t, l, s, audits_read);
    return t;
}

void tally_add(struct tally *sum, const struct tally *part)
{
    sum->tokens += part->tokens;
    sum->offered += part->offered;
    sum->chosen += part->chosen;
    sum->added += part->added;
    sum->hits += part->hits;
    sum->dropped += part->dropped;
    sum->unseen += part->unseen;
    sum->audited += part->audited;
    sum->audited_fired += part->audited_fired;
    sum->watched += part->watched;
    sum->watched_hits += part->watched_hits;
    sum->chosen_units += part->chosen_units;
    sum->gpu_chosen += part->gpu_chosen;
    sum->disk_chosen += part->disk_chosen;
    sum->moves += part->moves;
    sum->bytes += part->bytes;
    sum->disk_bytes += part->disk_bytes;
    sum->cpu_seconds += part->cpu_seconds;
    sum->gpu_seconds += part->gpu_seconds;
    sum->cosine_sum += part->cosine_sum;
    sum->cosine_tokens += part->cosine_tokens;
}

static double share(double part, double whole)
{
    return whole > 0 ? part / whole : NAN;
}

/* All that fired: those that were seen to, and the audited sample scaled up to all the unseen. */
static double firings(const struct tally *t)
{
    double missed = (double)t->unseen * share((double)t->audited_fired, (double)t->audited);
    return (double)(t->hits + t->dropped) + (t->unseen ? missed : 0);
}

double tally_computed(const struct tally *t)
{
    return share((double)t->chosen, (double)t->offered);
}

double tally_firing(const struct tally *t)
{
    return share(firings(t), (double)t->offered);
}

double tally_recall(const struct tally *t)
{
    return share((double)t->hits, firings(t));
}

double tally_precision(const struct tally *t)
{
    return share((double)t->hits, (double)t->chosen);
}

double tally_watched(const struct tally *t)
{
    return share((double)t->watched, t->watched ? (double)t->offered : 0);
}

double tally_watched_recall(const struct tally *t)
{
    return share((double)t->watched_hits, t->watched ? firings(t) : 0);
}
