/* The output head: from the residual to logits. */
#include "engine/cpu/cpu.h"

void head_run(struct cpu *c, int first, int count, float *logits)
{
    const struct model *m = c->model;
    int width = c->shape->width;
    const struct observer *o = c->step->observer;
    norm_run(c, &m->final_norm, c->residual + (size_t)first * width, count, c->normed);
    if (o)
        o->see(o->context, TAP_HEAD_INPUT, c->shape->layers, c->normed, width, count);
    operand_set(c, c->normed, count, width);
    c->operand.batch = count > 1;
    linear_run(c, &(struct linear_job){&m->head, logits}, 1);
}
