#include <stdlib.h>
#include <sys/mman.h>

#include "engine/cpu/cpu.h"
#include "engine/disk/tier.h"

static struct cpu *cpu_of(struct device *d)
{
    return (struct cpu *)d;
}

static int step_floats(const struct cpu *c)
{
    return c->step->tokens * c->shape->width;
}

static bool is_sound(const struct cpu *c, struct error *err)
{
    if (c->failed)
        *err = c->failure;
    return !c->failed;
}

/* Whether a stage of the layer, or with the layer count the head, may go ahead. */
static bool make_ready(struct cpu *c, int layer)
{
    if (c->disk)
        disk_tier_warm(c->disk, layer, c->step->expert_tiers);
    return !c->failed;
}

static void load(struct device *d, const struct step *step, const float *residual)
{
    struct cpu *c = cpu_of(d);
    c->step = step;
    c->failed = false;
    c->rope_table_of = NULL;
    if (residual)
        memcpy(c->residual, residual, step_floats(c) * sizeof *residual);
}

static bool store(struct device *d, float *residual, struct error *err)
{
    memcpy(residual, cpu_of(d)->residual, step_floats(cpu_of(d)) * sizeof *residual);
    return is_sound(cpu_of(d), err);
}

static void run_mixer(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    const struct mixer *m = &l->mixer;
    int tokens = c->step->tokens;
    norm_run(c, &m->norm, c->residual, tokens, c->normed);
    observe(c, TAP_MIXER_INPUT, layer, c->normed, (size_t)c->shape->width);
    operand_set(c, c->normed, tokens, c->shape->width);
    bool attends = m->kind == MIXER_ATTENTION;
    int width = attends ? attention_run(c, layer) : recurrence_run(c, layer);
    observe(c, TAP_MIXER_MIX, layer, c->mix, (size_t)width);
    operand_set(c, c->mix, tokens, width);
    linear_run(c, attends ? &m->attention.output : &m->recurrence.output, c->result);
    norm_run(c, &m->post_norm, c->result, tokens, c->result);
    c->kernels->accumulate(c->residual, c->result, l->branch_scale, step_floats(c));
}

static void end_layer(struct cpu *c, const struct layer *l)
{
    if (l->output_scale != 1)
        c->kernels->scale(c->residual, NULL, l->output_scale, step_floats(c));
}

static void mix(struct device *d, int layer)
{
    struct cpu *c = cpu_of(d);
    const struct layer *l = &c->model->layers[layer];
    if (!make_ready(c, layer))
        return;
    if (l->parallel)
        memcpy(c->unnormed, c->residual, step_floats(c) * sizeof(float));
    if (l->mixer.kind != MIXER_NONE)
        run_mixer(c, layer);
    if (!layer_units(l)) {
        end_layer(c, l);
        return;
    }
    norm_run(c, &layer_divisible(l)->norm, l->parallel ? c->unnormed : c->residual, c->step->tokens,
             c->ffn_input);
    observe(c, TAP_FFN_INPUT, layer, c->ffn_input, (size_t)c->shape->width);
    operand_set(c, c->ffn_input, c->step->tokens, c->shape->width);
    c->ffn = (struct handoff){c->ffn_input, c->scores, 0, c->routes};
}

static void select_units(struct device *d, int layer)
{
    if (!cpu_of(d)->failed)
        ffn_select(cpu_of(d), layer);
}

static void ffn(struct device *d, int layer, bool all)
{
    (void)all; /* it can reach them all */
    if (!cpu_of(d)->failed)
        ffn_run(cpu_of(d), layer);
}

static void add_own_input(struct cpu *c, int layer)
{
    const struct layer *l = &c->model->layers[layer];
    int tokens = c->step->tokens, count = tokens * c->shape->per_layer_width;
    operand_set(c, c->residual, tokens, c->shape->width);
    linear_run(c, &l->per_layer.gate, c->normed);
    c->kernels->activate(l->ffn.activation, l->ffn.activation_threshold, c->normed, count);
    c->kernels->scale(c->normed, c->step->per_layer_inputs + (size_t)layer * count, 1, count);
    operand_set(c, c->normed, tokens, c->shape->per_layer_width);
    linear_run(c, &l->per_layer.output, c->result);
    norm_run(c, &l->per_layer.post_norm, c->result, tokens, c->result);
    c->kernels->accumulate(c->residual, c->result, l->branch_scale, step_floats(c));
}

static void add(struct device *d, int layer, const float *partial)
{
    struct cpu *c = cpu_of(d);
    if (c->failed)
        return;
    ffn_finish(c, layer, partial);
    if (c->shape->per_layer_width)
        add_own_input(c, layer);
    end_layer(c, &c->model->layers[layer]);
}

static bool head(struct device *d, int first, int count, float *logits, struct error *err)
{
    struct cpu *c = cpu_of(d);
    const struct step *step = c->step;
    int width = c->shape->width;
    if (!make_ready(c, c->shape->layers))
        return is_sound(c, err);
    norm_run(c, &c->model->final_norm, c->residual + (size_t)first * width, count, c->normed);
    if (step->observer)
        step->observer->see(step->observer->context, TAP_HEAD_INPUT, c->shape->layers, c->normed,
                            (size_t)width, count);
    operand_set(c, c->normed, count, width);
    struct product p = operand_times(c, &c->model->head, logits);
    p.listed = step->head_rows;
    p.listed_count = step->head_row_count;
    products_run(c, &p, 1);
    return true;
}

static void rewind_layer(struct device *d, const struct state *state, int layer, int tokens)
{
    recurrence_rewind(cpu_of(d), state, layer, tokens);
}

/* Pages are taken as they are touched. With huge ones, the first position of every head would make
 * the whole cache resident. */
static uint8_t *reserve(size_t bytes)
{
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, bytes, MADV_NOHUGEPAGE);
    return memory;
}

static uint8_t *state_memory(struct device *d, size_t bytes, struct error *err)
{
    struct cpu *c = cpu_of(d);
    c->state_bytes = bytes;
    if (!(c->state = reserve(bytes)))
        fail(err, "not enough memory for such a context; ask for less with --context");
    return c->state;
}

static bool state_read(struct device *d, void *to, const uint8_t *from, size_t bytes,
                       struct error *err)
{
    (void)d, (void)err;
    memcpy(to, from, bytes);
    return true;
}

static bool state_write(struct device *d, uint8_t *to, const void *from, size_t bytes,
                        struct error *err)
{
    return state_read(d, to, from, bytes, err);
}

static void close_device(struct device *d)
{
    struct cpu *c = cpu_of(d);
    disk_tier_close(c->disk);
    if (c->memory)
        munmap(c->memory, c->memory_bytes);
    if (c->state)
        munmap(c->state, c->state_bytes);
    free(c);
}

static const struct device_ops cpu_ops = {
    .load = load,
    .store = store,
    .mix = mix,
    .select = select_units,
    .ffn = ffn,
    .add = add,
    .head = head,
    .rewind = rewind_layer,
    .state_memory = state_memory,
    .state_read = state_read,
    .state_write = state_write,
    .close = close_device,
};

const float *cpu_assist(struct device *d, int layer, const struct handoff *in, struct error *err)
{
    struct cpu *c = cpu_of(d);
    c->ffn = *in;
    operand_set(c, in->input, c->step->tokens, c->shape->width);
    if (make_ready(c, layer))
        ffn_run(c, layer);
    return is_sound(c, err) ? c->result : NULL;
}

struct handoff cpu_handoff(struct device *d)
{
    return cpu_of(d)->ffn;
}

void cpu_normalize(struct device *d, const struct norm *norm, const float *values, int rows,
                   float *out)
{
    norm_run(cpu_of(d), norm, values, rows, out);
}

void cpu_multiply(struct device *d, const struct linear *l, const float *values, float *out)
{
    operand_set(cpu_of(d), values, cpu_of(d)->step->tokens, l->matrix.width);
    linear_run(cpu_of(d), l, out);
}

void cpu_store_keys(struct device *d, int layer)
{
    struct cpu *c = cpu_of(d);
    norm_run(c, &c->model->layers[layer].mixer.norm, c->residual, c->step->tokens, c->normed);
    operand_set(c, c->normed, c->step->tokens, c->shape->width);
    attention_store(c, layer);
}

void cpu_finish_logits(struct device *d, float *logits, size_t count)
{
    const struct shape *s = cpu_of(d)->shape;
    if (s->logit_scale != 1 || s->logit_cap > 0)
        cpu_of(d)->kernels->soft_cap(logits, count, s->logit_scale, s->logit_cap);
}

static bool equip(struct cpu *c, const struct session_options *options, struct error *err)
{
    scratch_lay_out(c, options->batch, pool_threads(c->pool), false);
    if (!(c->memory = reserve(c->memory_bytes)))
        return fail_memory(err);
    scratch_lay_out(c, options->batch, pool_threads(c->pool), false);
    return !disk_tier_is_needed(c->model, options->placement) ||
           (c->disk = disk_tier_open(c->model, options->placement, options->disk_cache_bytes, err));
}

struct device *cpu_open(const struct model *model, const struct session_options *options,
                        struct error *err)
{
    const struct kernels *kernels = kernels_choose(err);
    if (!kernels)
        return NULL;
    struct cpu *c = malloc(sizeof *c);
    if (!c) {
        fail_memory(err);
        return NULL;
    }
    *c = (struct cpu){.device = {.ops = &cpu_ops},
                      .model = model,
                      .shape = &model->shape,
                      .most = model_extremes(model),
                      .kernels = kernels,
                      .prefetching = kernels_prefetching(),
                      .pool = options->pool};
    if (equip(c, options, err))
        return &c->device;
    close_device(&c->device);
    return NULL;
}

const char *cpu_level(struct error *err)
{
    const struct kernels *kernels = kernels_choose(err);
    return kernels ? kernels->name : NULL;
}
