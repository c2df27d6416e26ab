/* The FFN for many tokens. Every neuron is computed, and those that a token would not have chosen
 * are zeroed; with experts, each runs on the tokens that were routed to it.
 *
 * Neurons go a slab at a time, so that each record is read once and scratch stays small: first
 * their values, with their down rows turned into panels, then those panels times the values. */
#include "engine/cpu/verdict.h"

enum { SPARSE, DENSE };
enum { SEEN_GATE, SEEN_UP, SEEN_VALUE };

struct slab {
    const struct ffn_job *job;
    int first, groups;
    int tokens; /* padded */
    int forms;  /* 2 if the dense result is wanted too */
    bool opens_sum;
};

static int token_at(const struct cpu *c, int column)
{
    return c->operand.picks ? c->operand.picks[column] : column;
}

static void keep_for_observer(const struct cpu *c, int which, int first, const float *tile)
{
    if (!c->step->observer)
        return;
    size_t stride = (size_t)padded_tokens(c, c->step->tokens);
    int tokens = padded_tokens(c, c->operand.tokens);
    for (int i = 0; i < RUN_NEURONS; i++)
        for (int column = 0; column < c->operand.tokens; column++)
            c->taps[which][(first + i) * stride + token_at(c, column)] = tile[i * tokens + column];
}

/* Leaves a run's activated gates in tiles[0], and its values in tiles[1]. */
static void compute_values(const struct slab *slab, int first, struct workspace *space)
{
    const struct cpu *c = slab->job->cpu;
    const struct shape *s = c->shape;
    float *restrict gates = space->tiles[0], *restrict values = space->tiles[1];
    int count = RUN_NEURONS * slab->tokens;
    const struct layer *l = layer_holding(slab->job, first);
    linear_tile(c, &l->up, first, &space->panel, values);
    if (s->gated) {
        linear_tile(c, &l->gate, first, &space->panel, gates);
        c->kernels->activate(s, gates, count);
        for (int i = 0; s->activation == ACTIVATION_DOUBLE_RELU && i < count; i++)
            values[i] = MAX(values[i], 0);
        keep_for_observer(c, SEEN_GATE, first, gates);
        keep_for_observer(c, SEEN_UP, first, values);
        for (int i = 0; i < count; i++)
            values[i] *= gates[i];
    } else {
        c->kernels->activate(s, values, count);
    }
    for (int column = 0; s->experts && column < c->operand.tokens; column++) {
        int expert = first / (s->neurons / s->experts);
        float weight = c->routing[token_at(c, column) * s->experts + expert];
        for (int i = 0; i < RUN_NEURONS; i++)
            values[i * slab->tokens + column] *= weight;
    }
    keep_for_observer(c, SEEN_VALUE, first, values);
}

static void apply_choices(const struct slab *slab, int first, struct workspace *space)
{
    const struct ffn_job *job = slab->job;
    const struct cpu *c = job->cpu;
    const struct step *step = c->step;
    struct tally tally = {0};
    for (int column = 0; column < c->operand.tokens; column++) {
        int token = token_at(c, column);
        if (token < step->dense_tokens)
            continue;
        uint8_t marks[RUN_NEURONS];
        for (int i = 0; i < RUN_NEURONS; i++) {
            int at = i * slab->tokens + column;
            bool wanted = is_wanted(job, token, first + i, space->tiles[0][at]);
            struct verdict v = judge(job, first + i, wanted, space->tiles[1][at], &tally);
            space->tiles[1][at] *= v.added;
            marks[i] = v.marks;
        }
        size_t layer = (size_t)token * c->shape->layers + job->index;
        if (step->marks)
            memcpy(step->marks + layer * c->shape->neurons + first, marks, sizeof marks);
    }
    tally.unseen = tally.audited;
    tally_add(&space->tally, &tally);
}

/* Makes a run's values, each times its row's length, one group of a product's input. */
static void put_hidden(const struct slab *slab, int group, const float *values,
                       const float *lengths, uint8_t *hidden)
{
    const struct cpu *c = slab->job->cpu;
    enum weight_type type = slab->job->layer->down.matrix.type;
    int lanes = c->kernels->lanes;
    for (int vector = 0; vector < slab->tokens / lanes; vector++) {
        uint8_t *out =
            hidden + ((size_t)vector * slab->groups + group) * batch_group_bytes(c, type);
        float scratch[RUN_NEURONS * MAX_LANES],
            *scaled = type == WEIGHT_F16 ? (float *)out : scratch;
        for (int i = 0; i < RUN_NEURONS; i++)
            for (int lane = 0; lane < lanes; lane++)
                scaled[i * lanes + lane] =
                    values[i * slab->tokens + vector * lanes + lane] * lengths[i];
        if (type != WEIGHT_F16)
            c->kernels->round(scaled, lanes, out);
    }
}

static int panels_across(const struct cpu *c)
{
    return sum_length(c->kernels, c->shape->width) / PANEL_ROWS;
}

/* One run of neurons. Its down rows are to share scales, so they are first brought to one length.
 */
static void neuron_item(void *context, int group, int thread)
{
    const struct slab *slab = context;
    const struct cpu *c = slab->job->cpu;
    struct workspace *space = &c->workspaces[thread];
    int first = slab->first + group * RUN_NEURONS;
    const struct layer *l = layer_holding(slab->job, first);
    const float *lengths = l->down_norm + first;

    compute_values(slab, first, space);
    if (slab->forms > DENSE)
        put_hidden(slab, group, space->tiles[1], lengths, c->hidden[DENSE]);
    apply_choices(slab, first, space);
    put_hidden(slab, group, space->tiles[1], lengths, c->hidden[SPARSE]);

    const struct matrix *m = &l->down.matrix;
    const uint8_t *rows[RUN_NEURONS];
    float factors[RUN_NEURONS];
    for (int i = 0; i < RUN_NEURONS; i++) {
        rows[i] = matrix_row(m, first + i);
        factors[i] = lengths[i] > 1e-30F ? 1 / lengths[i] : 0;
    }
    struct row_list list = {.rows = rows, .type = m->type, .count = RUN_NEURONS, .width = m->width};
    c->kernels->unpack_columns(&list, factors, group % PANEL_GROUPS,
                               c->down_panels + group / PANEL_GROUPS * panels_across(c));
}

/* Which of a panel's outputs are columns of the rows, and not padding. */
static uint32_t live_outputs(const struct cpu *c, enum weight_type type, int panel)
{
    int lanes = c->kernels->lanes, groups = c->shape->width / GROUP_WEIGHTS;
    uint32_t live = 0;
    for (int i = 0; i < PANEL_ROWS; i++) {
        int group = type == WEIGHT_F16 ? panel : panel / lanes * lanes + i % lanes;
        live |= (uint32_t)(group < groups) << i;
    }
    return live;
}

static void output_item(void *context, int item, int thread)
{
    (void)thread;
    const struct slab *slab = context;
    const struct cpu *c = slab->job->cpu;
    enum weight_type type = slab->job->layer->down.matrix.type;
    int panel = item / slab->forms, form = item % slab->forms;
    float *out = c->sums[form] + (size_t)panel * PANEL_ROWS * slab->tokens;
    if (slab->opens_sum)
        memset(out, 0, sizeof(float) * PANEL_ROWS * slab->tokens);
    for (int group = 0; group < slab->groups; group += PANEL_GROUPS)
        c->kernels->multiply(&(struct product){
            .panel = c->down_panels + group / PANEL_GROUPS * panels_across(c) + panel,
            .type = type,
            .from_columns = true,
            .groups = MIN(PANEL_GROUPS, slab->groups - group),
            .live_outputs = live_outputs(c, type, panel),
            .input = c->hidden[form] + group * batch_group_bytes(c, type),
            .input_stride = slab->groups * batch_group_bytes(c, type),
            .token_vectors = slab->tokens / c->kernels->lanes,
            .out = out,
        });
}

/* Adds one group of columns of the sums to the tokens' results. */
static void result_item(void *context, int item, int thread)
{
    (void)thread;
    const struct slab *slab = context;
    const struct cpu *c = slab->job->cpu;
    int group = item / slab->forms, form = item % slab->forms;
    struct sum_place place = sum_place(c->kernels, slab->job->layer->down.matrix.type, group);
    float *results = (form == DENSE ? c->dense_result : c->result) + group * GROUP_WEIGHTS;
    for (int column = 0; column < c->operand.tokens; column++) {
        float *out = results + (size_t)token_at(c, column) * c->shape->width;
        for (int i = 0; i < GROUP_WEIGHTS; i++)
            out[i] += c->sums[form][(size_t)(place.first + i * place.step) * slab->tokens + column];
    }
}

/* Adds neurons first to end - 1 to the results of the operand's tokens. */
static void run_neurons(const struct ffn_job *job, int first, int end, int forms)
{
    struct cpu *c = job->cpu;
    operand_prepare(c, job->layer->up.matrix.type);
    if (c->shape->gated)
        operand_prepare(c, job->layer->gate.matrix.type);
    struct slab slab = {.job = job, .tokens = padded_tokens(c, c->operand.tokens), .forms = forms};
    for (slab.first = first; slab.first < end; slab.first += c->slab_neurons) {
        slab.groups = MIN(c->slab_neurons, end - slab.first) / RUN_NEURONS;
        slab.opens_sum = slab.first == first;
        cold_await(job, slab.first + slab.groups * RUN_NEURONS);
        pool_run(c->pool, slab.groups, neuron_item, &slab);
        pool_run(c->pool, panels_across(c) * forms, output_item, &slab);
    }
    pool_run(c->pool, c->shape->width / GROUP_WEIGHTS * forms, result_item, &slab);
}

static void fetch_routed(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    int size = s->neurons / s->experts;
    for (int expert = job->cold_first / size; expert < s->experts; expert++) {
        bool routed = false;
        for (int token = 0; token < c->step->tokens; token++)
            routed |= c->routing[token * s->experts + expert] != 0;
        memset(c->marks + expert * size, routed, (size_t)size);
    }
    cold_fetch(job, c->marks);
}

static void run_experts(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    int size = s->neurons / s->experts;
    if (c->step->observer)
        memset(c->taps[SEEN_VALUE], 0,
               sizeof(float) * s->neurons * padded_tokens(c, c->step->tokens));
    for (int expert = job->first / size; expert * size < job->end; expert++) {
        int count = 0;
        for (int token = 0; token < c->step->tokens; token++)
            if (c->routing[token * s->experts + expert] != 0)
                c->picks[count++] = token;
        operand_set(c, c->ffn.input, count, s->width);
        c->operand.picks = c->picks;
        if (count > 0)
            run_neurons(job, MAX(expert * size, job->first), MIN((expert + 1) * size, job->end), 1);
    }
}

void ffn_batch(const struct ffn_job *job)
{
    struct cpu *c = job->cpu;
    const struct shape *s = c->shape;
    size_t result_bytes = sizeof(float) * s->width * c->step->tokens;
    int forms = c->step->compare_outputs && job->selector.down_threshold >= 0 ? 2 : 1;
    memset(c->result, 0, result_bytes);
    memset(c->dense_result, 0, result_bytes * (forms - 1));
    if (job->first == job->end)
        return;
    if (s->experts) {
        fetch_routed(job);
        run_experts(job);
    } else {
        cold_fetch(job, NULL);
        operand_set(c, c->ffn.input, c->step->tokens, s->width);
        run_neurons(job, job->first, job->end, forms);
    }
    if (job->end - job->first < s->neurons)
        return;
    size_t stride = (size_t)padded_tokens(c, c->step->tokens);
    if (s->gated && !s->experts) {
        observe(c, TAP_GATE, job->index, c->taps[SEEN_GATE], stride);
        observe(c, TAP_UP, job->index, c->taps[SEEN_UP], stride);
    }
    observe(c, TAP_NEURONS, job->index, c->taps[SEEN_VALUE], stride);
}
