/* The stages around the FFN: the mixer, scoring neurons, the residual and the head.
 *
 * Whichever launch adds to the residual also norms it for the next matrix that reads it. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

/* A norm on the residual, and where its result goes. {0} if there is none. */
struct reading {
    struct normalizer norm;
    struct input input;
};

static struct reading ffn_reading(const struct gpu_device *d, int layer)
{
    enum part part = gpu_source(d, layer)->experts.count ? PART_EXPERTS_NORM : PART_FFN_NORM;
    return (struct reading){held_norm(d, layer, part), d->scratch.ffn_input};
}

static struct reading first_reading(const struct gpu_device *d, int layer)
{
    if (layer == d->shape->layers)
        return (struct reading){d->head.norm, d->scratch.normed};
    if (gpu_source(d, layer)->mixer.kind == MIXER_NONE)
        return ffn_reading(d, layer);
    return (struct reading){held_norm(d, layer, PART_MIXER_NORM), d->scratch.normed};
}

static void normalize(struct gpu_device *d, struct reading r, int first, int count)
{
    int width = d->shape->width;
    gpu_add_norm(d, count,
                 &(struct add_norm){.result = d->scratch.residual + (size_t)first * width,
                                    .norm = r.norm,
                                    .input = r.input,
                                    .width = width});
}

static struct add_norm adding_to_residual(const struct gpu_device *d, int layer,
                                          enum part post_norm)
{
    return (struct add_norm){.post_norm = held_norm(d, layer, post_norm),
                             .residual = d->scratch.residual,
                             .branch_scale = gpu_source(d, layer)->branch_scale,
                             .output_scale = 1,
                             .width = d->shape->width};
}

/* Has `then` end the layer, and make the next one's input if that is here. */
static void end_layer(struct gpu_device *d, int layer, struct add_norm *then)
{
    int next = layer + 1;
    bool is_here = next == d->shape->layers
                       ? d->head.rows.count && d->step->decoding
                       : d->layers[next].place.gpu_attention && !d->job.one_layer_at_a_time;
    struct reading r = is_here ? first_reading(d, next) : (struct reading){0};
    then->output_scale = gpu_source(d, layer)->output_scale;
    then->norm = r.norm;
    then->input = r.input;
    d->normed_for = is_here ? next : -1;
}

/* For whatever reads the residual beside layer_divisible(), through another norm or none. */
static void make_other_inputs(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    const struct layer *l = gpu_source(d, layer);
    struct selector selector = gpu_selector(d, layer);
    int tokens = d->step->tokens;
    if (l->experts.router_norm.weight ||
        (selector.kind == SELECTOR_PREDICTOR && selector.predictor.reads_residual))
        normalize(d, (struct reading){held_norm(d, layer, PART_ROUTER_NORM), s->selector_input}, 0,
                  tokens);
    if (l->experts.count && l->ffn.neurons && !d->layers[layer].shares_input)
        normalize(d, (struct reading){held_norm(d, layer, PART_FFN_NORM), s->shared_input}, 0,
                  tokens);
}

static void add_mixer(struct gpu_device *d, int layer)
{
    const struct scratch *s = &d->scratch;
    const struct layer *l = gpu_source(d, layer);
    int tokens = d->step->tokens, width = d->shape->width;
    bool attends = l->mixer.kind == MIXER_ATTENTION;
    gpu_show(d, TAP_MIXER_INPUT, layer, s->normed.values, width, tokens);
    struct input mix = attends ? gpu_attend(d, layer) : gpu_recur(d, layer);
    gpu_show(d, TAP_MIXER_MIX, layer, mix.values, mix.width, tokens);

    struct add_norm then = adding_to_residual(d, layer, PART_MIXER_POST_NORM);
    struct reading ffn = ffn_reading(d, layer);
    then.result = s->sum;
    if (!layer_units(l)) {
        end_layer(d, layer, &then);
    } else if (l->parallel) {
        normalize(d, ffn, 0, tokens);
        make_other_inputs(d, layer);
    } else {
        then.norm = ffn.norm;
        then.input = ffn.input;
    }
    struct products p = gpu_products(d, mix, layer);
    gpu_list_product(&p, held_rows(d, layer, attends ? PART_OUTPUT : PART_RECURRENT_OUTPUT), s->sum,
                     width);
    gpu_run_products(d, &p, &then);
}

void gpu_mix(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    const struct layer *l = gpu_source(d, layer);
    if (!d->layers[layer].place.gpu_attention)
        card_fail(d->gpu, GPU_FAILED, "layer %d is not on the GPU", layer);
    if (d->gpu->failed)
        return;
    gpu_visit(d, layer);
    if (d->normed_for != layer)
        normalize(d, first_reading(d, layer), 0, d->step->tokens);
    d->layers[layer].mixed = true;
    d->normed_for = -1;
    d->result = RESULT_NONE;
    d->lists.made = false;

    if (l->mixer.kind != MIXER_NONE)
        add_mixer(d, layer);
    if (!layer_units(l))
        return;
    if (!l->parallel || l->mixer.kind == MIXER_NONE)
        make_other_inputs(d, layer);
    gpu_show(d, TAP_FFN_INPUT, layer, d->scratch.ffn_input.values, d->shape->width,
             d->step->tokens);
}

/* One matrix of a predictor. */
struct predictor_part {
    const struct linear *wanted, *source;
    struct rows held; /* a copy of `source` */
    float *out;
};

/* If the step brought other weights than are held, they pass through the slots. */
static void run_predictor(struct gpu_device *d, struct products p, struct predictor_part part,
                          const struct add_norm *then)
{
    const struct matrix *m = &part.wanted->matrix;
    if (m->data == part.source->matrix.data && part.wanted->bias == part.source->bias &&
        m->rows == part.held.count && m->width == part.held.width) {
        gpu_list_product(&p, part.held, part.out, m->rows);
        gpu_run_products(d, &p, then);
        return;
    }
    size_t row_room = uploader_pitch(m->type, m->width) + sizeof(float);
    int most = (int)((d->scratch.slot_bytes - 2 * (size_t)VRAM_WEIGHTS_ALIGNMENT) / row_room);
    for (int first = 0; first < m->rows; first += most) {
        struct vram_weights slot = gpu_slot_take(d);
        struct products some = p;
        gpu_list_product(&some, hold_rows(&slot, part.wanted, first, MIN(most, m->rows - first)),
                         part.out + first, m->rows);
        uploader_deliver(&d->uploader);
        gpu_run_products(d, &some, first + most >= m->rows ? then : NULL);
        gpu_slot_release(d);
    }
}

static void predict(struct gpu_device *d, int layer, const struct predictor *predictor)
{
    const struct scratch *s = &d->scratch;
    const struct predictor *source = &d->selectors[layer].predictor;
    const struct held_selector *held = &d->layers[layer].selector;
    int rank = predictor->project.matrix.rows;
    if (rank > s->inner_width ||
        (size_t)d->step->tokens * predictor->score.matrix.rows > s->predicted) {
        card_fail(d->gpu, GPU_FAILED, "the GPU was not opened for the predictor of layer %d",
                  layer);
        return;
    }
    struct add_norm hidden = {
        .result = s->vectors, .input = narrowed(s->inner, rank), .width = rank};
    struct products p =
        gpu_products(d, predictor->reads_residual ? s->selector_input : s->ffn_input, layer);
    p.rectified = predictor->rectified;
    run_predictor(
        d, p,
        (struct predictor_part){&predictor->project, &source->project, held->project, s->vectors},
        &hidden);
    run_predictor(
        d, gpu_products(d, hidden.input, layer),
        (struct predictor_part){&predictor->score, &source->score, held->score, s->scores}, NULL);
}

void gpu_select(struct device *base, int layer)
{
    struct gpu_device *d = as_gpu(base);
    struct selector selector = gpu_selector(d, layer);
    if (d->gpu->failed)
        return;
    if (selector.kind == SELECTOR_PREDICTOR)
        predict(d, layer, &selector.predictor);
    if (gpu_source(d, layer)->experts.count)
        gpu_route(d, layer);
}

/* What a dense FFN's sum goes through before the residual takes it. */
static void finish_dense(const struct gpu_device *d, int layer, struct add_norm *then)
{
    then->bias = held_rows(d, layer, PART_DOWN).bias;
    then->own_norm = held_norm(d, layer, PART_FFN_OWN_POST_NORM);
    then->post_norm = held_norm(d, layer, PART_FFN_POST_NORM);
}

static void compare_outputs(struct gpu_device *d, int layer)
{
    float *dense = d->scratch.spare;
    struct add_norm finish = {.result = dense, .added = dense, .width = d->shape->width};
    finish_dense(d, layer, &finish);
    if (gpu_source(d, layer)->experts.count) /* only zeros are left out of them */
        dense = d->scratch.sum;
    else
        gpu_add_norm(d, d->step->tokens, &finish);
    gpu_report_cosines(d, layer, dense);
}

static void add_experts(struct gpu_device *d, int layer, struct add_norm then)
{
    const struct scratch *s = &d->scratch;
    const struct layer *l = gpu_source(d, layer);
    then.own_norm = held_norm(d, layer, PART_EXPERTS_POST_NORM);
    then.other = l->ffn.neurons ? s->spare : NULL;
    launch_add_norm(
        d->gpu, grid_line(d->step->tokens),
        &(struct add_norm_arguments){then, s->partials, held_rows(d, layer, PART_EXPERT_DOWN).bias,
                                     s->kept, d->result == RESULT_BY_PAIR ? l->experts.used : 0});
}

static void add_dense(struct gpu_device *d, int layer, struct add_norm then)
{
    finish_dense(d, layer, &then);
    then.result = d->result == RESULT_IN_SUM ? d->scratch.sum : NULL;
    if (d->result == RESULT_IN_PARTIALS)
        gpu_add_partials(d, d->partial_count, then);
    else
        gpu_add_norm(d, d->step->tokens, &then);
}

static void add_own_input(struct gpu_device *d, int layer)
{
    struct products p = gpu_products(d, gpu_gate_own_input(d, layer), layer);
    struct add_norm then = adding_to_residual(d, layer, PART_PER_LAYER_POST_NORM);
    then.result = d->scratch.sum;
    end_layer(d, layer, &then);
    gpu_list_product(&p, held_rows(d, layer, PART_PER_LAYER_OUTPUT), d->scratch.sum,
                     d->shape->width);
    gpu_run_products(d, &p, &then);
}

void gpu_add(struct device *base, int layer, const float *partial)
{
    struct gpu_device *d = as_gpu(base);
    if (d->gpu->failed)
        return;
    struct add_norm then = adding_to_residual(d, layer, PART_FFN_POST_NORM);
    then.partial = partial ? gpu_receive(d, partial) : NULL;
    then.added = d->step->observer || d->step->compare_outputs ? d->scratch.sum : NULL;
    if (d->shape->per_layer_width)
        then.input = d->scratch.normed;
    else
        end_layer(d, layer, &then);
    if (gpu_source(d, layer)->experts.count)
        add_experts(d, layer, then);
    else
        add_dense(d, layer, then);
    gpu_report_batch_marks(d, layer);
    gpu_show(d, TAP_FFN_OUTPUT, layer, d->scratch.sum, d->shape->width, d->step->tokens);
    if (d->step->compare_outputs && d->step->tallies && !partial)
        compare_outputs(d, layer);
    if (d->shape->per_layer_width)
        add_own_input(d, layer);
}

bool gpu_head(struct device *base, int first, int count, float *logits, struct error *err)
{
    struct gpu_device *d = as_gpu(base);
    int vocabulary = d->shape->vocabulary, layers = d->shape->layers;
    if (!d->head.rows.count)
        card_fail(d->gpu, GPU_FAILED, "the output head is not on the GPU");
    if (d->gpu->failed)
        return card_check(d->gpu, err);
    struct reading r = first_reading(d, layers);
    if (d->normed_for == layers)
        r.input = input_from(r.input, first);
    else if (count)
        normalize(d, r, first, count);
    gpu_show(d, TAP_HEAD_INPUT, layers, r.input.values, d->shape->width, count);

    /* The report has room for a decoding step's logits. More tokens take the rows in turns. */
    float *out = (float *)(d->scratch.report + d->report.logits);
    int most =
        count <= MAX_DECODE_TOKENS ? vocabulary : MAX(MAX_DECODE_TOKENS * vocabulary / count, 1);
    for (int row = 0; count && logits && row < vocabulary; row += most) {
        int rows = MIN(most, vocabulary - row);
        struct products p = gpu_products(d, r.input, layers);
        p.tasks.members = count;
        gpu_list_product(&p, rows_part(d->head.rows, row, rows), out, rows);
        gpu_run_products(d, &p, NULL);
        if (most < vocabulary)
            gpu_fetch_runs(d, logits + row, vocabulary * sizeof *out, out, rows * sizeof *out,
                           count);
    }
    gpu_report_step(d, logits, logits && most == vocabulary ? (size_t)count * vocabulary : 0);
    return card_check(d->gpu, err);
}
