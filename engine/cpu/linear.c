/* The step's values on their way into a matrix: norms, rounding, and the observer. */
#include "engine/cpu/cpu.h"

void observe(const struct cpu *c, enum tap tap, int layer, const float *values, size_t stride)
{
    const struct observer *o = c->step->observer;
    if (o)
        o->see(o->context, tap, layer, values, stride, c->step->tokens);
}

void tokens_run(struct cpu *c, int tokens, pool_task *task, void *context)
{
    if (tokens > MAX_DECODE_TOKENS)
        pool_run(c->pool, tokens, task, context);
    else
        for (int token = 0; token < tokens; token++)
            task(context, token, 0);
}

void operand_set(struct cpu *c, const float *values, int tokens, int width)
{
    c->operand = (struct operand){.values = values, .tokens = tokens, .width = width};
}

static void round_item(void *context, int token, int thread)
{
    (void)thread;
    const struct cpu *c = context;
    int width = c->operand.width;
    c->kernels->round(c->operand.values + (size_t)token * width, width,
                      c->rounded + token * rounded_bytes(width));
}

struct tokens operand_for(struct cpu *c, enum weight_type type)
{
    struct operand *o = &c->operand;
    if (type == WEIGHT_F16)
        return float_rows(o->values, (size_t)o->width);
    if (!o->is_rounded)
        tokens_run(c, o->tokens, round_item, c);
    o->is_rounded = true;
    return (struct tokens){c->rounded, rounded_bytes(o->width), NULL};
}

struct product operand_times(struct cpu *c, const struct linear *l, float *out)
{
    if (!l->matrix.data)
        return (struct product){0};
    return (struct product){*l, operand_for(c, l->matrix.type),
                            float_rows(out, (size_t)l->matrix.rows), .tokens = c->operand.tokens};
}

void linear_run(struct cpu *c, const struct linear *l, float *out)
{
    struct product p = operand_times(c, l, out);
    products_run(c, &p, 1);
}

struct norm_work {
    const struct cpu *cpu;
    const struct norm *norm;
    const float *values;
    float *out;
};

static void norm_item(void *context, int token, int thread)
{
    (void)thread;
    const struct norm_work *w = context;
    const struct shape *s = w->cpu->shape;
    size_t at = (size_t)token * s->width;
    w->cpu->kernels->normalize(s, w->norm, w->values + at, s->width, w->out + at);
}

void norm_run(struct cpu *c, const struct norm *norm, const float *values, int tokens, float *out)
{
    if (norm->weight)
        tokens_run(c, tokens, norm_item, &(struct norm_work){c, norm, values, out});
}
