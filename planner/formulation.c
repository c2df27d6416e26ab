#include "planner/formulation.h"

#include "engine/base/buffer.h"
#include "engine/base/numbers.h"
#include "planner/cost.h"

#define NEARLY 1e-6
enum { MOST_ROUTING_ROWS = 16 };

/* GLPK counts columns from 1. Those of the whole plan come first, then each layer's. */
enum { HEAD_ON_GPU = 1, DISK_IN_USE, FIRST_LAYER_COLUMN };

/* A layer is on the CPU, whole on the GPU, or split. Every row of a layer's time is scaled by how
 * far the layer is split, which makes the relaxation as tight as it can be for a single layer. */
enum role {
    ATTENTION,  /* 1 if it is on the GPU, else 0 */
    WHOLE,      /* 1 if every neuron is there too */
    SPLIT,      /* 1 if not */
    GPU_STEPS,  /* of a split layer */
    DISK_STEPS, /* likewise, or of one on the CPU */
    FFN_TIME,   /* unless the layer is whole */
    PIECE,      /* 0 or 1, for each piece of the chosen curve: GPU_STEPS is timed by its line */
    ROLE_COUNT = PIECE + CURVE_MAX_PIECES,
};

struct term {
    int column;
    double factor;
};

#define TERMS(...)                                                                                 \
    (const struct term[]){__VA_ARGS__}, (int)COUNT_OF(((const struct term[]){__VA_ARGS__}))

static int column(int layer, int role)
{
    return FIRST_LAYER_COLUMN + layer * ROLE_COUNT + role;
}

/* Adds the row: the sum of the terms is at least `least`. */
static void at_least(glp_prob *lp, double least, const struct term *terms, int count)
{
    int *columns = glp_alloc(count + 1, sizeof *columns), row = glp_add_rows(lp, 1);
    double *factors = glp_alloc(count + 1, sizeof *factors);
    for (int i = 0; i < count; i++) {
        columns[i + 1] = terms[i].column;
        factors[i + 1] = terms[i].factor;
    }
    glp_set_mat_row(lp, row, count, columns, factors);
    glp_set_row_bnds(lp, row, GLP_LO, least, 0);
    glp_free(columns);
    glp_free(factors);
}

static void set_integer(glp_prob *lp, int at, int least, int most)
{
    glp_set_col_kind(lp, at, GLP_IV);
    glp_set_col_bnds(lp, at, least == most ? GLP_FX : GLP_DB, least, most);
}

/* And with it the head. */
static bool attention_is_movable(const struct formulation *f)
{
    return f->problem->goal != GOAL_FIRINGS && f->problem->machine->vram_bytes;
}

/* The bytes that a token reads of the first steps, along one piece of the chosen curve. */
static struct line read_line(const struct layer_load *load, int piece)
{
    struct line chosen = curve_line(&load->chosen, piece);
    return (struct line){load->chosen_bytes * chosen.start,
                         load->chosen_bytes * chosen.slope + load->always_bytes};
}

/* The CPU's time and the disk's are convex, so each is a row per piece. */
static void limit_by_cpu(const struct formulation *f, int layer)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    const struct machine *m = f->problem->machine;
    double handoff = cost_handoff_seconds(load, m) / f->score_unit;
    double per_byte = 1 / m->ram_bytes_per_s / f->score_unit;
    double all = cost_read_bytes(load, load->steps) * per_byte;
    for (int piece = 0; piece < (m->vram_bytes ? load->chosen.pieces : 1); piece++) {
        struct line saved = read_line(load, piece);
        at_least(f->lp, all,
                 TERMS({column(layer, FFN_TIME), 1}, {column(layer, WHOLE), all},
                       {column(layer, SPLIT), saved.start * per_byte - handoff},
                       {column(layer, GPU_STEPS), saved.slope * per_byte}));
    }
    for (int piece = 0; f->ram_is_short && piece < load->fetched.pieces; piece++) {
        double per_step = cost_fetch_seconds(load, m) / f->score_unit;
        struct line kept = curve_line(&load->fetched, piece);
        double start =
            per_step * (curve_total(&load->fetched) - kept.start - kept.slope * load->steps);
        at_least(f->lp, start,
                 TERMS({column(layer, FFN_TIME), 1}, {column(layer, WHOLE), start},
                       {column(layer, SPLIT), -handoff},
                       {column(layer, DISK_STEPS), -per_step * kept.slope}));
    }
}

/* The piece in which the GPU's part becomes the slower one. Its line is harmless before it. */
static int crossing_piece(const struct layer_load *load, const struct machine *m)
{
    double all = cost_read_bytes(load, load->steps);
    int piece = 0;
    for (; piece < load->chosen.pieces - 1; piece++) {
        double bytes = cost_read_bytes(load, load->chosen.ends[piece]);
        if (bytes / m->vram_bytes_per_s > (all - bytes) / m->ram_bytes_per_s + m->handoff_seconds)
            break;
    }
    return piece;
}

/* The GPU's time is concave: the least of some lines, of which a split layer picks one. */
static void limit_by_gpu(const struct formulation *f, int layer)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    double per_byte = 1 / f->problem->machine->vram_bytes_per_s / f->score_unit;
    int first = crossing_piece(load, f->problem->machine);
    /* Going past the crossing costs time, so it is of use only to relieve RAM. */
    int last = f->ram_is_short ? load->chosen.pieces - 1 : first;
    struct term picked[ROLE_COUNT] = {{column(layer, SPLIT), -1}};
    int count = 1;
    for (int piece = first; piece <= last; piece++) {
        struct line read = read_line(load, piece);
        double waived = first < last ? (read.start + read.slope * load->steps) * per_byte : 0;
        at_least(f->lp, 0,
                 TERMS({column(layer, FFN_TIME), 1},
                       {column(layer, SPLIT), waived - read.start * per_byte},
                       {column(layer, GPU_STEPS), -read.slope * per_byte},
                       {column(layer, PIECE + piece), -waived}));
        if (first < last) {
            set_integer(f->lp, column(layer, PIECE + piece), 0, 1);
            picked[count++] = (struct term){column(layer, PIECE + piece), 1};
        }
    }
    if (first < last)
        at_least(f->lp, 0, picked, count);
}

/* The rows above price an average token, which flatters a mixture. Its true time is convex for as
 * long as it falls, so a line through two neighbouring points of that part lies below all of it.
 * Going further is of use only to relieve RAM. */
static void limit_by_routing(const struct formulation *f, int layer)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    const struct machine *m = f->problem->machine;
    int stride = (int)divide_up(load->steps, MOST_ROUTING_ROWS);
    for (int at = 0; at + 2 < load->steps; at += stride) {
        double here = cost_ffn_seconds(load, (struct layer_split){true, at, 0}, m);
        double slope = cost_ffn_seconds(load, (struct layer_split){true, at + 1, 0}, m) - here;
        if (slope >= 0 && !f->ram_is_short)
            set_integer(f->lp, column(layer, GPU_STEPS), 0, at);
        if (slope >= 0)
            break;
        at_least(f->lp, 0,
                 TERMS({column(layer, FFN_TIME), 1},
                       {column(layer, SPLIT), (slope * at - here) / f->score_unit},
                       {column(layer, GPU_STEPS), -slope / f->score_unit}));
    }
}

/* Here FFN_TIME stands for the firings that stay on the CPU, and a split layer has GPU neurons. */
static void limit_by_firings(const struct formulation *f, int layer)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    double unit = f->all_firings * f->score_unit, all = curve_total(&load->firing) / unit;
    for (int piece = 0; piece < load->firing.pieces; piece++) {
        struct line moved = curve_line(&load->firing, piece);
        at_least(f->lp, all,
                 TERMS({column(layer, FFN_TIME), 1}, {column(layer, WHOLE), all},
                       {column(layer, SPLIT), moved.start / unit},
                       {column(layer, GPU_STEPS), moved.slope / unit}));
    }
    int least = cost_least_paying_steps(load, f->problem->machine);
    at_least(f->lp, 0, TERMS({column(layer, GPU_STEPS), 1}, {column(layer, SPLIT), -least}));
}

static void add_layer_columns(const struct formulation *f, int layer, struct layer_split start)
{
    int steps = f->problem->workload->layers[layer].steps;
    bool movable = attention_is_movable(f);
    set_integer(f->lp, column(layer, ATTENTION), !movable && start.gpu_attention,
                movable || start.gpu_attention);
    set_integer(f->lp, column(layer, WHOLE), 0, 1);
    set_integer(f->lp, column(layer, SPLIT), 0, 1);
    set_integer(f->lp, column(layer, GPU_STEPS), 0, steps - 1);
    set_integer(f->lp, column(layer, DISK_STEPS), 0, f->ram_is_short ? steps : 0);
    glp_set_col_bnds(f->lp, column(layer, FFN_TIME), GLP_LO, 0, 0);
}

static void add_layer_rules(const struct formulation *f, int layer)
{
    int steps = f->problem->workload->layers[layer].steps;
    int attention = column(layer, ATTENTION), whole = column(layer, WHOLE);
    int split = column(layer, SPLIT), gpu_steps = column(layer, GPU_STEPS);
    at_least(f->lp, 0, TERMS({attention, 1}, {whole, -1}, {split, -1}));
    if (f->problem->goal != GOAL_FIRINGS)
        glp_set_row_bnds(f->lp, glp_get_num_rows(f->lp), GLP_FX, 0, 0);
    at_least(f->lp, 0, TERMS({split, steps - 1}, {gpu_steps, -1}));
    if (layer > 0)
        at_least(f->lp, 0, TERMS({attention, 1}, {column(layer - 1, ATTENTION), -1}));
    if (f->problem->workload->layers[layer].tied)
        at_least(f->lp, 0, TERMS({attention, -1}, {column(layer - 1, ATTENTION), 1}));
    if (f->ram_is_short)
        at_least(f->lp, -steps,
                 TERMS({gpu_steps, -1}, {whole, -steps}, {column(layer, DISK_STEPS), -1}));
}

static void add_to_score(const struct formulation *f, int at, double amount)
{
    glp_set_obj_coef(f->lp, at, glp_get_obj_coef(f->lp, at) + amount / f->score_unit);
}

/* Column 0 is GLPK's name for the score's constant term. */
static void add_layer_score(const struct formulation *f, int layer)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    const struct machine *m = f->problem->machine;
    glp_set_obj_coef(f->lp, column(layer, FFN_TIME), 1);
    if (f->problem->goal == GOAL_FIRINGS)
        limit_by_firings(f, layer);
    if (f->problem->goal != GOAL_TIME)
        return;
    double on_cpu = cost_attention_seconds(load, false, m);
    add_to_score(f, 0, on_cpu);
    limit_by_cpu(f, layer);
    if (!m->vram_bytes)
        return;
    add_to_score(f, column(layer, ATTENTION), cost_attention_seconds(load, true, m) - on_cpu);
    add_to_score(f, column(layer, WHOLE), cost_read_bytes(load, load->steps) / m->vram_bytes_per_s);
    limit_by_gpu(f, layer);
    if (load->routed)
        limit_by_routing(f, layer);
}

/* The bytes that go to the GPU, which are also the bytes that RAM is spared. */
static int gpu_terms(const struct formulation *f, double sign, struct term *terms)
{
    const struct workload *w = f->problem->workload;
    double scale = sign / f->byte_unit;
    int count = 0;
    terms[count++] = (struct term){HEAD_ON_GPU, scale * (double)w->head_bytes};
    for (int i = 0; i < w->layer_count; i++) {
        const struct layer_load *load = &w->layers[i];
        double step = scale * (double)load->step_bytes;
        terms[count++] = (struct term){column(i, GPU_STEPS), step};
        terms[count++] = (struct term){column(i, WHOLE), step * load->steps};
        terms[count++] =
            (struct term){column(i, ATTENTION), scale * (double)cost_attention_bytes(load)};
    }
    return count;
}

static void add_vram_budget(const struct formulation *f, struct term *terms)
{
    int count = gpu_terms(f, -1, terms);
    /* The last term is the last layer's attention, which is on the GPU if anything is. */
    terms[count - 1].factor -= (double)f->problem->workload->vram_scratch_bytes / f->byte_unit;
    at_least(f->lp, -(double)f->problem->machine->vram_bytes / f->byte_unit, terms, count);
}

static void add_ram_budget(const struct formulation *f, double all_bytes, struct term *terms)
{
    const struct workload *w = f->problem->workload;
    int count = gpu_terms(f, 1, terms), first_disk_term = count;
    terms[count++] = (struct term){DISK_IN_USE, -(double)w->disk_scratch_bytes / f->byte_unit};
    for (int i = 0; i < w->layer_count; i++) {
        double freed = (double)(w->layers[i].step_bytes - w->layers[i].pinned_bytes);
        terms[count++] = (struct term){column(i, DISK_STEPS), freed / f->byte_unit};
    }
    if (f->problem->goal == GOAL_RAM) {
        add_to_score(f, 0, all_bytes);
        for (int i = 0; i < count; i++)
            add_to_score(f, terms[i].column, -terms[i].factor * f->byte_unit);
    } else {
        double excess = all_bytes - (double)f->problem->machine->ram_bytes;
        at_least(f->lp, excess / f->byte_unit, terms, count);
    }

    struct term *disk = terms + first_disk_term;
    disk[0].factor = 0;
    for (int i = 0; i < w->layer_count; i++) {
        disk[0].factor += w->layers[i].steps;
        disk[i + 1].factor = w->layers[i].step_bytes ? -1 : 0;
    }
    at_least(f->lp, 0, disk, w->layer_count + 1);
}

static void add_head(const struct formulation *f, const struct plan *start)
{
    const struct workload *w = f->problem->workload;
    const struct machine *m = f->problem->machine;
    bool movable = attention_is_movable(f);
    set_integer(f->lp, HEAD_ON_GPU, !movable && start->gpu_head, movable || start->gpu_head);
    at_least(f->lp, 0, TERMS({column(w->layer_count - 1, ATTENTION), 1}, {HEAD_ON_GPU, -1}));
    if (f->problem->goal != GOAL_TIME)
        return;
    double on_cpu = cost_head_seconds(w, false, m);
    add_to_score(f, 0, on_cpu);
    if (m->vram_bytes)
        add_to_score(f, HEAD_ON_GPU, cost_head_seconds(w, true, m) - on_cpu);
}

void formulation_build(struct formulation *f, const struct problem *q, const struct plan *start)
{
    const struct workload *w = q->workload;
    *f = (struct formulation){.problem = q, .lp = glp_create_prob()};
    double all_bytes = (double)(w->ram_scratch_bytes + w->ram_predictor_bytes + w->head_bytes),
           all_steps = 0;
    for (int i = 0; i < w->layer_count; i++) {
        all_bytes += (double)cost_layer_ram(&w->layers[i], (struct layer_split){0});
        all_steps += w->layers[i].steps;
        f->all_firings += curve_total(&w->layers[i].firing);
    }
    f->ram_is_short = q->goal == GOAL_RAM || all_bytes > (double)q->machine->ram_bytes;
    f->byte_unit = all_bytes / all_steps;
    f->score_unit = problem_score(q, start) / all_steps;

    glp_add_cols(f->lp, column(w->layer_count, 0) - 1);
    set_integer(f->lp, DISK_IN_USE, 0, f->ram_is_short);
    for (int i = 0; i < w->layer_count; i++) {
        add_layer_columns(f, i, start->layers[i]);
        add_layer_rules(f, i);
        add_layer_score(f, i);
    }
    add_head(f, start);
    struct term *terms = glp_alloc(glp_get_num_cols(f->lp), sizeof *terms);
    add_vram_budget(f, terms);
    if (f->ram_is_short)
        add_ram_budget(f, all_bytes, terms);
    glp_free(terms);
}

static double ffn_score(const struct formulation *f, int layer, struct layer_split split)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    const struct machine *m = f->problem->machine;
    if (f->problem->goal == GOAL_FIRINGS)
        return (curve_total(&load->firing) - curve_at(&load->firing, split.gpu_steps)) /
               f->all_firings;
    if (f->problem->goal != GOAL_TIME || split.gpu_steps == load->steps)
        return 0;
    return cost_ffn_seconds(load, split, m);
}

static void encode_layer(const struct formulation *f, int layer, struct layer_split split,
                         double *values)
{
    const struct layer_load *load = &f->problem->workload->layers[layer];
    bool whole = split.gpu_steps == load->steps;
    bool shared = f->problem->goal == GOAL_FIRINGS ? split.gpu_steps > 0 : split.gpu_attention;
    values[ATTENTION] = split.gpu_attention;
    values[WHOLE] = whole;
    values[SPLIT] = shared && !whole;
    values[GPU_STEPS] = whole ? 0 : split.gpu_steps;
    values[DISK_STEPS] = split.disk_steps;
    values[FFN_TIME] = ffn_score(f, layer, split) / f->score_unit;
    bool picked = !shared || whole;
    for (int piece = 0; piece < CURVE_MAX_PIECES; piece++) {
        bool offered = glp_get_col_kind(f->lp, column(layer, PIECE + piece)) != GLP_CV;
        values[PIECE + piece] = !picked && offered && split.gpu_steps <= load->chosen.ends[piece];
        picked |= values[PIECE + piece] > 0;
    }
}

void formulation_encode(const struct formulation *f, const struct plan *p, double *values)
{
    values[HEAD_ON_GPU] = p->gpu_head;
    values[DISK_IN_USE] = p->disk.neurons > 0;
    for (int i = 0; i < f->problem->workload->layer_count; i++)
        encode_layer(f, i, p->layers[i], values + column(i, 0));
}

void formulation_decode(const struct formulation *f, const double *values, struct plan *p)
{
    const struct workload *w = f->problem->workload;
    p->gpu_head = values[HEAD_ON_GPU] > 1 - NEARLY;
    for (int i = 0; i < w->layer_count; i++) {
        const struct layer_load *load = &w->layers[i];
        const double *own = values + column(i, 0);
        struct layer_split *split = &p->layers[i];
        split->gpu_attention = own[ATTENTION] > 1 - NEARLY;
        int gpu_steps = (int)(own[GPU_STEPS] + own[WHOLE] * load->steps + NEARLY);
        bool pays = f->problem->goal != GOAL_FIRINGS ||
                    gpu_steps >= cost_least_paying_steps(load, f->problem->machine);
        split->gpu_steps = split->gpu_attention && pays ? gpu_steps : 0;
        split->disk_steps = MIN((int)(own[DISK_STEPS] + NEARLY), load->steps - split->gpu_steps);
    }
}

bool formulation_attention_is_settled(const struct formulation *f, const double *values)
{
    for (int i = 0; i < f->problem->workload->layer_count; i++) {
        double value = values[column(i, ATTENTION)];
        if (value > NEARLY && value < 1 - NEARLY)
            return false;
    }
    return true;
}

/* The middle one of the layers whose column of this role is fractional, or 0. */
static int middle_fractional(const struct formulation *f, glp_tree *tree, int role)
{
    int count = 0;
    for (int i = 0; i < f->problem->workload->layer_count; i++)
        count += glp_ios_can_branch(tree, column(i, role));
    for (int i = 0, seen = 0; count; i++)
        if (glp_ios_can_branch(tree, column(i, role)) && seen++ == count / 2)
            return column(i, role);
    return 0;
}

int formulation_branch_column(const struct formulation *f, glp_tree *tree)
{
    if (glp_ios_can_branch(tree, DISK_IN_USE))
        return DISK_IN_USE;
    int found = middle_fractional(f, tree, ATTENTION);
    if (!found && glp_ios_can_branch(tree, HEAD_ON_GPU))
        return HEAD_ON_GPU;
    return found ? found : middle_fractional(f, tree, WHOLE);
}
