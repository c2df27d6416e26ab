/* DeltaNet and Mamba-2 in four launches: their first matrices, convolve, recur, and the norm. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

/* With the state's own log, which decoding fills. */
static struct recurrent describe(const struct gpu_device *d, const struct state *state, int layer,
                                 int tokens)
{
    const struct mixer *m = &gpu_source(d, layer)->mixer;
    const struct recurrence *r = &m->recurrence;
    float *copies = (float *)gpu_layer_state(d, state, layer);
    size_t floats = recurrence_copy_floats(r);
    return (struct recurrent){
        .heads = r->heads,
        .groups = r->groups,
        .key_dim = r->key_dim,
        .value_dim = r->value_dim,
        .channels = recurrence_channels(r),
        .interleaved = r->interleaved,
        .is_mamba = m->kind == MIXER_MAMBA,
        .tokens = tokens,
        .log = copies + 2 * floats,
        .log_floats = (int)recurrence_log_floats(r),
        .convolved = d->scratch.vectors + 2 * (size_t)tokens * r->heads * r->value_dim,
        .before = d->position ? copies + state->copy * floats : NULL,
        .after = copies + !state->copy * floats,
    };
}

static void advance(struct gpu_device *d, int layer, const struct recurrent *r, const float *gate,
                    float *out)
{
    launch_convolve(d->gpu, (struct grid){r->tokens, divide_up(r->channels, BLOCK), 1},
                    &(struct convolve_arguments){*r, held_vector(d, layer, PART_CONVOLUTION),
                                                 held_vector(d, layer, PART_CONVOLUTION_BIAS)});
    launch_recur(d->gpu,
                 grid_line(divide_up((size_t)r->heads * r->value_dim * COLUMN_LANES, BLOCK)),
                 &(struct recur_arguments){*r, held_vector(d, layer, PART_DECAY),
                                           held_vector(d, layer, PART_RATE_BIAS),
                                           held_vector(d, layer, PART_SKIP), gate, out});
}

struct input gpu_recur(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    struct recurrent r = describe(d, d->step->state, layer, d->step->tokens);
    int columns = r.heads * r.value_dim;
    float *gate = s->vectors, *out = gate + (size_t)r.tokens * columns;
    if (!d->step->decoding)
        r.log = r.convolved + (size_t)r.tokens * r.channels;

    float *log = (float *)r.log;
    struct products p = gpu_products(d, s->normed, layer);
    gpu_list_product(&p, held_rows(d, layer, PART_RECURRENT_INPUT), log, r.log_floats);
    gpu_list_product(&p, held_rows(d, layer, PART_RECURRENT_GATE), gate, columns);
    gpu_list_product(&p, held_rows(d, layer, PART_RATE), log + r.channels, r.log_floats);
    gpu_list_product(&p, held_rows(d, layer, PART_STRENGTH), log + r.channels + r.heads,
                     r.log_floats);
    gpu_run_products(d, &p, NULL);
    advance(d, layer, &r, gate, out);

    struct group_norm_arguments norm = {
        .values = out,
        .gate = r.is_mamba ? NULL : gate,
        .weight = held_vector(d, layer, PART_RECURRENT_NORM),
        .group = r.is_mamba ? columns / r.groups : r.value_dim,
        .period = r.is_mamba ? columns : r.value_dim,
        .epsilon = d->shape->norm_epsilon,
        .input = narrowed(s->inner, columns),
    };
    launch_group_norm(d->gpu, (struct grid){r.tokens, divide_up(columns, 4 * (size_t)BLOCK), 1},
                      &norm);
    return norm.input;
}

void gpu_rewind(struct device *base, const struct state *state, int layer, int tokens)
{
    struct gpu_device *d = as_gpu(base);
    struct recurrent r = describe(d, state, layer, tokens);
    card_enter(d->gpu);
    advance(d, layer, &r, NULL, NULL);
}
