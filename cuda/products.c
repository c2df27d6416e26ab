/* Matrices times tokens, on the decoding kernel or on the batches', and the sums after them. */
#include "cuda/state.h"
#include "engine/base/numbers.h"

struct stopwatch *gpu_stopwatch(const struct gpu_device *d, int layer)
{
    bool wanted = d->step->tallies && layer < d->shape->layers;
    return wanted ? (struct stopwatch *)d->scratch.report + layer : NULL;
}

struct products gpu_products(const struct gpu_device *d, struct input input, int layer)
{
    return (struct products){.input = input,
                             .tasks = {.count = 1, .members = d->step->tokens, .per_token = 1},
                             .stopwatch = gpu_stopwatch(d, layer)};
}

void gpu_list_product(struct products *p, struct rows rows, float *out, int stride)
{
    if (rows.count)
        p->list[p->count++] = (struct product){rows, out, stride};
}

void gpu_add_norm(struct gpu_device *d, int tokens, const struct add_norm *add_norm)
{
    launch_add_norm(d->gpu, grid_line(tokens), &(struct add_norm_arguments){.add_norm = *add_norm});
}

void gpu_add_partials(struct gpu_device *d, int count, struct add_norm then)
{
    const struct scratch *s = &d->scratch;
    then.result = s->sum;
    launch_add(d->gpu, (struct grid){d->shape->width / GROUP_WEIGHTS, d->step->tokens, 1},
               &(struct add_arguments){s->partials, count, s->sum, s->arrivals, then});
}

static void products_dot(struct gpu_device *d, const struct products *p,
                         const struct add_norm *then)
{
    struct dot_arguments a = {.products = *p};
    if (then) {
        a.then = *then;
        a.arrivals = d->scratch.arrivals;
    }
    size_t rows = 0;
    for (int i = 0; i < p->count; i++)
        rows += (size_t)p->list[i].rows.count * p->tasks.count;
    launch_dot(d->gpu, grid_line(MIN(divide_up(rows, 4), (size_t)d->gpu->facts.processors)), &a);
}

void gpu_multiply(struct gpu_device *d, const struct products *p, bool adds)
{
    struct grid grid = {0, divide_up(p->tasks.members, TILE),
                        adds ? 1 : (size_t)p->count * p->tasks.count};
    for (int i = 0; i < p->count; i++)
        grid.x = MAX(grid.x, divide_up(p->list[i].rows.count, TILE));
    launch_multiply(d->gpu, grid,
                    &(struct multiply_arguments){*p, adds, d->gpu->facts.uses_tensor_cores});
}

void gpu_run_products(struct gpu_device *d, const struct products *p, const struct add_norm *then)
{
    if (p->tasks.members <= (d->step->decoding ? MAX_DECODE_TOKENS : 1)) {
        products_dot(d, p, then);
        return;
    }
    gpu_multiply(d, p, false);
    if (then)
        gpu_add_norm(d, p->tasks.members, then);
}
